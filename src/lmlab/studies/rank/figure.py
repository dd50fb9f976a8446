"""The singular values of the log-probabilities."""

from lmlab.report.plotting import GREY, Canvas, log_axis
lazy from lmlab.studies.rank.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    with canvas.figure("rank") as (axes,):
        for name, style in canvas.models(entries).items():
            values = entries[name]["values"]
            axes.plot(range(1, len(values) + 1), values, label=name, markersize=2.5, **style)
        for bound in sorted({entry["bound"] for entry in entries.values()}):
            axes.axvline(bound, color=GREY, ls=":", label=f"width + 1 = {bound}")
        log_axis(axes.yaxis)
        axes.set(xlabel="singular value's index", ylabel="singular value (share of the largest)")
