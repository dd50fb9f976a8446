"""The load of each expert."""

import numpy as np

from lmlab.report.plotting import GREY, Canvas
lazy from lmlab.studies.routing.measure import Result


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    for name, colour in canvas.models(entries).items():
        layers = entries[name]["layers"]
        with canvas.figure(f"routing-{name}", len(layers), 2.6) as panels:
            for number, (axes, layer) in enumerate(zip(panels, layers, strict=True), 1):
                load = 100 * np.array(layer["load"])
                axes.bar(range(1, len(load) + 1), load, color=colour["color"])
                axes.axhline(100 / len(load), color=GREY, ls=":")
                axes.set(xlabel="expert", ylabel="assignments (%)", title=f"layer {number}")
                axes.set_ylim(0, 110 * max(max(each["load"]) for each in layers))
