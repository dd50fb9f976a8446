"""Loss and accuracy against compute."""

import numpy as np

from lmlab.comparisons.scaling.measure import MATCH_RUNS, Result
from lmlab.report.plotting import BPC, GREY, Canvas, log_axis, look
from lmlab.scoring.metrics import ModelResults


def draw(canvas: Canvas, name: str, models: dict[str, ModelResults], found: Result) -> None:
    if "skipped" in found:
        return
    runs = list(models.values())
    sizes = np.array([run["size"]["parameters"] for run in runs])
    flops = 6e-12 * sizes * np.array([run["size"]["tokens"] for run in runs])
    loss = np.array([run["bpc"] for run in runs])
    compute = "6 × parameters × tokens (TFLOP)"
    with canvas.figure(f"scaling-{name}", 2) as (left, right):
        for index, size in enumerate(np.unique(sizes)):
            alike = sizes == size
            left.plot(flops[alike], loss[alike], label=f"{size:,} parameters", **look(index))
        frontier = np.array(found["frontier"]["flops"]) / 1e12, found["frontier"]["loss"]
        left.plot(*frontier, color=GREY, ls="--", label="fitted frontier")
        left.plot(flops[-1], found["fit"]["predicted"]["value"], "kx", label="predicted")
        left.set(xlabel=compute, ylabel=BPC)
        for index, length in enumerate(MATCH_RUNS):
            rates = np.array([row[str(length)] for row in found["exact_match"].values()])
            label = "one token" if length == 1 else f"{length} in a row"
            right.plot(flops, rates / (rates.max() or 1), ls="", label=label, **look(index))
        right.set(xlabel=compute, ylabel="accuracy (share of the best run's)")
        for axes in (left, right):
            log_axis(axes.xaxis)
