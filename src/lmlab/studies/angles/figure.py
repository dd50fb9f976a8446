"""The turns of each pair under each method."""

import numpy as np

from lmlab.report.plotting import GREY, Canvas, log_axis, look
lazy from lmlab.studies.angles.measure import Result

ANGLES = {"none": "unchanged", "linear": "interpolation", "ntk": "NTK-aware", "yarn": "YaRN"}


def draw(canvas: Canvas, entries: dict[str, Result]) -> None:
    for name, entry in entries.items():
        with canvas.figure(f"angles-{name}", 2) as (left, right):
            seen = np.array(entry["all"]["seen"])
            left.plot(seen, color=GREY, lw=5, alpha=0.4, label="in training")
            for index, (method, label) in enumerate(ANGLES.items()):
                left.plot(entry["all"][method], label=label, markevery=8, **look(index))
                right.plot(entry["all"][method] / seen, markevery=8, **look(index))
            log_axis(left.yaxis)
            left.axhline(1, color=GREY, ls=":")
            left.set(xlabel="pair", ylabel=f"turns at {entry['factor']} times the length")
            right.set(xlabel="pair", ylabel="turns, as a multiple of those in training")
