"""Figures of mixtures of experts."""

import numpy as np

from lmlab.core.files import Json
from lmlab.plotting import GREY, Canvas, log_axis, look


def routing(canvas: Canvas, entries: Json) -> None:
    for name, colour in canvas.models(entries).items():
        layers = entries[name]["layers"]
        with canvas.figure(f"routing-{name}", len(layers), 2.6) as panels:
            for number, (axes, layer) in enumerate(zip(panels, layers, strict=True), 1):
                load = 100 * np.array(layer["load"])
                axes.bar(range(1, len(load) + 1), load, color=colour["color"])
                axes.axhline(100 / len(load), color=GREY, ls=":")
                axes.set(xlabel="expert", ylabel="assignments (%)", title=f"layer {number}")
                axes.set_ylim(0, 110 * max(max(each["load"]) for each in layers))


def collapse(canvas: Canvas, entries: Json) -> None:
    for name, entry in entries.items():
        with canvas.figure(f"collapse-{name}") as (axes,):
            for place, row in enumerate(entry["weights"]):
                spread = np.linspace(-0.2, 0.2, len(row["errors"]))
                axes.plot(place + spread, row["errors"], ls="", **look(place))
            labels = [f"{row['weight']:g}" for row in entry["weights"]]
            axes.set_xticks(range(len(labels)), labels)
            log_axis(axes.yaxis)
            axes.set(xlabel="weight of the balancing loss", ylabel="mean squared error, per seed")


def balancing(canvas: Canvas, name: str, variants: Json) -> None:
    with canvas.figure(f"load-{name}", len(variants), 2.6) as panels:
        highest = max(np.max(each["experts"]["last_layer"]) for each in variants.values())
        for axes, (label, variant) in zip(panels, variants.items(), strict=True):
            load = 100 * np.array(variant["experts"]["last_layer"])
            axes.plot(variant["experts"]["steps"], load, color=look(0)["color"], lw=0.9)
            axes.axhline(100 / load.shape[1], color=GREY, ls=":")
            axes.set(xlabel="training steps", title=label, ylim=(0, 105 * highest))
        panels[0].set_ylabel("each expert's assignments (%)")
