"""Loss against the size of each side's cache."""

from lmlab.report.plotting import BPC, Canvas
from lmlab.scoring.metrics import ModelResults


def draw(canvas: Canvas, name: str, models: dict[str, ModelResults], found: None) -> None:
    with canvas.figure(f"cache-{name}") as (axes,):
        for side, style in canvas.models(models).items():
            point = models[side]["cache_bytes"] / 1024, models[side]["bpc"]
            axes.plot(*point, markersize=8, **style)
            axes.annotate(side, point, (0, 7), textcoords="offset points", ha="center")
        axes.margins(0.15)
        axes.set(xlabel="cache after one full window (KiB, fp32)", ylabel=BPC, xlim=(0, None))
