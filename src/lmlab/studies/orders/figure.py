"""Loss against order."""

from lmlab.report.plotting import BPC, Canvas, look
lazy from lmlab.studies.orders.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    lines: dict[str, dict[str, float]] = {}
    for name, entry in entries.items():
        lines |= {f"plain, {name}": entry["plain"], f"modified, {name}": entry["modified"]}
    with canvas.figure("orders") as (axes,):
        for index, (label, row) in enumerate(lines.items()):
            axes.plot(list(row), list(row.values()), label=label, **look(index))
        axes.set(xlabel="order (tokens)", ylabel=BPC)
