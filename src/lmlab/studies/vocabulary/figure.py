"""Characters per token against the size of the vocabulary."""

from lmlab.report.plotting import Canvas, log_axis, look
lazy from lmlab.studies.vocabulary.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    with canvas.figure("vocabulary") as (axes,):
        for entry in entries.values():
            sizes = [int(size) for size in entry["sizes"]]
            axes.plot(sizes, [row["characters"] for row in entry["sizes"].values()], **look(0))
        log_axis(axes.xaxis, sizes)
        axes.set(xlabel="vocabulary (tokens)", ylabel="characters per token, validation text")
