"""Loss against the length of the context."""

from lmlab.report.plotting import Canvas
lazy from lmlab.studies.position.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    with canvas.figure("position") as (axes,):
        for name, style in canvas.models(entries).items():
            bits = entries[name]["bits"]
            axes.plot(list(bits), list(bits.values()), label=name, **style)
        axes.set(xlabel="context (tokens)", ylabel="bits per token")
