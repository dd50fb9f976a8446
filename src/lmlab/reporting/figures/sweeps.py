"""Figures of sweeps."""

import numpy as np

from lmlab.core.files import Json
from lmlab.plotting import BPC, GREY, Canvas, log_axis, look


def ablation(canvas: Canvas, sweep: Json) -> None:
    differences, kinds = sweep["where"]["differences"], list(sweep["where"]["share"])
    with canvas.figure("ablation") as (axes,):
        for index, kind in enumerate(kinds):
            x = np.arange(len(differences)) + 0.2 * (index - 1.5)
            heights = [row[kind] for row in differences.values()]
            axes.bar(x, heights, 0.2, color=look(index)["color"], label=kind)
        axes.set_xticks(range(len(differences)), list(differences))
        axes.set(xlabel="variant", ylabel=f"extra {BPC}")
        axes.legend()


def tokenizers(canvas: Canvas, sweep: Json) -> None:
    variants = sweep["variants"]
    metrics = {
        "perplexity per token": [variant["perplexity"] for variant in variants.values()],
        BPC: [mean["loss"] for mean in sweep["means"].values()],
    }
    with canvas.figure("tokenizers", 2, 2.8) as panels:
        for axes, (label, values) in zip(panels, metrics.items(), strict=True):
            axes.bar_label(axes.bar(list(variants), values, color=look(0)["color"]), fmt="%.2f")
            axes.set(xlabel="variant", ylabel=label)


def scaling(canvas: Canvas, sweep: Json) -> None:
    runs, law = list(sweep["variants"].values()), sweep["law"]
    flops = np.array([6e-12 * r["size"]["parameters"] * r["size"]["tokens"] for r in runs])
    sizes = np.array([run["size"]["parameters"] for run in runs])
    loss = np.array([run["bpc_windows"] for run in runs])
    compute = "6 × parameters × tokens (TFLOP)"
    with canvas.figure("scaling", 2) as (left, right):
        for index, size in enumerate(np.unique(sizes)):
            alike = sizes == size
            left.plot(flops[alike], loss[alike], label=f"{size:,} parameters", **look(index))
        frontier = np.array(law["frontier"]["flops"]) / 1e12, law["frontier"]["loss"]
        left.plot(*frontier, color=GREY, ls="--", label="fitted frontier")
        left.plot(flops[-1], law["fit"]["predicted"]["value"], "kx", label="predicted")
        left.set(xlabel=compute, ylabel=BPC)
        for index, length in enumerate(runs[0]["exact_match"]):
            rates = np.array([run["exact_match"][length] for run in runs])
            label = "one token" if length == "1" else f"{length} in a row"
            right.plot(flops, rates / (rates.max() or 1), ls="", label=label, **look(index))
        right.set(xlabel=compute, ylabel="accuracy (share of the best run's)")
        for axes in (left, right):
            log_axis(axes.xaxis)
            axes.legend()
