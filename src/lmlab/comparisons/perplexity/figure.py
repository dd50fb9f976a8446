"""Perplexity per token beside bits per character."""

from lmlab.report.plotting import BPC, Canvas, look
from lmlab.scoring.metrics import ModelResults


def draw(canvas: Canvas, name: str, models: dict[str, ModelResults], found: None) -> None:
    metrics = {
        "perplexity per token": [model["perplexity"] for model in models.values()],
        BPC: [model["bpc"] for model in models.values()],
    }
    with canvas.figure(f"perplexity-{name}", 2, 2.4) as panels:
        for axes, (label, values) in zip(panels, metrics.items(), strict=True):
            bars = axes.barh(list(models), values, color=look(0)["color"])
            axes.bar_label(bars, fmt="%.2f", padding=3)
            axes.set_xlabel(label)
            axes.margins(x=0.15)
            axes.invert_yaxis()
