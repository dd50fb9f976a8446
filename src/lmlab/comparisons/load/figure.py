"""The load of each expert during training."""

import numpy as np

from lmlab.comparisons.load.measure import Load
from lmlab.report.plotting import GREY, Canvas, look
from lmlab.scoring.metrics import ModelResults


def draw(
    canvas: Canvas, name: str, models: dict[str, ModelResults], found: dict[str, Load]
) -> None:
    if not found:
        return
    highest = max(np.max(load["last_layer"]) for load in found.values())
    with canvas.figure(f"load-{name}", len(found), 2.6) as panels:
        for axes, (side, load) in zip(panels, found.items(), strict=True):
            percent = 100 * np.array(load["last_layer"])
            axes.plot(load["steps"], percent, color=look(0)["color"], lw=0.9)
            axes.axhline(100 / percent.shape[1], color=GREY, ls=":")
            axes.set(xlabel="training steps", title=side, ylim=(0, 105 * highest))
        panels[0].set_ylabel("each expert's assignments (%)")
