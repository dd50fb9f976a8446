"""The final error of each seed."""

import numpy as np

from lmlab.report.plotting import Canvas, log_axis, look
lazy from lmlab.studies.collapse.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    for name, entry in entries.items():
        with canvas.figure(f"collapse-{name}") as (axes,):
            for place, row in enumerate(entry["weights"]):
                spread = np.linspace(-0.2, 0.2, len(row["errors"]))
                axes.plot(place + spread, row["errors"], ls="", **look(place))
            labels = [f"{row['weight']:g}" for row in entry["weights"]]
            axes.set_xticks(range(len(labels)), labels)
            log_axis(axes.yaxis)
            axes.set(xlabel="weight of the balancing loss", ylabel="mean squared error, per seed")
