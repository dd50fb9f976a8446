"""Perplexity per token beside bits per character."""

from lmlab.core.files import Json
from lmlab.plotting import BPC, Canvas, look


def draw(canvas: Canvas, name: str, models: dict[str, Json], found: None) -> None:
    metrics = {"perplexity": "perplexity per token", "bpc": BPC}
    with canvas.figure(f"perplexity-{name}", 2, 2.4) as panels:
        for axes, (key, label) in zip(panels, metrics.items(), strict=True):
            values = [model[key] for model in models.values()]
            bars = axes.barh(list(models), values, color=look(0)["color"])
            axes.bar_label(bars, fmt="%.2f", padding=3)
            axes.set_xlabel(label)
            axes.margins(x=0.15)
            axes.invert_yaxis()
