"""Observed frequency against predicted probability."""

from lmlab.report.plotting import GREY, Canvas
lazy from lmlab.studies.calibration.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    with canvas.figure("calibration") as (axes,):
        axes.plot([0, 1], [0, 1], color=GREY, ls=":", label="calibrated")
        for name, style in canvas.models(entries).items():
            axes.plot(entries[name]["predicted"], entries[name]["observed"], label=name, **style)
        axes.set(xlabel="mean predicted probability", ylabel="share that came true")
