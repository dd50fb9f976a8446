"""The figures that belong to no study: the leaderboard, and the verdicts of a comparison."""

from typing import Any, Literal

import numpy as np

from lmlab.comparisons.verdicts import Comparison, Row
from lmlab.core.params import Json
from lmlab.core.saved import Search
from lmlab.report.plotting import BPC, GREY, Canvas, log_axis
from lmlab.report.tables import measure
from lmlab.scoring.metrics import ModelResults

ENDS: tuple[Literal["low", "high"], ...] = ("low", "high")


def leaderboard(canvas: Canvas, rows: list[Json]) -> None:
    looks = canvas.models(row["name"] for row in rows)
    with canvas.figure("leaderboard", height=0.9 + 0.2 * len(rows)) as (axes,):
        colours = [each["color"] for each in looks.values()]
        bars = axes.barh(list(looks), [row["bpc"] for row in rows], 0.7, color=colours)
        axes.bar_label(bars, fmt="%.3f", padding=3)
        axes.set_xlabel(f"{BPC} on the validation text (lower is better)")
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.margins(x=0.1)
        axes.grid(False, axis="y")


def idea(canvas: Canvas, name: str, baseline: str, row: Row, margin: float, unit: str) -> None:
    """Each pair of seeds, or both sides at each budget; then the interval beside the margin."""
    looks = canvas.models([baseline, name])
    with canvas.figure(name, 2, 3.0) as (left, right):
        if "budgets" in row:
            _budgets(left, baseline, {name: row}, looks, unit)
        else:
            if len(row["losses"][0]) == len(row["losses"][1]):
                left.plot([0, 1], row["losses"], color=GREY, lw=0.6)
            for place, (losses, style) in enumerate(
                zip(row["losses"], looks.values(), strict=True)
            ):
                left.plot([place] * len(losses), losses, ls="", **style)
            left.set_xticks([0, 1], list(looks))
            left.set(xlim=(-0.4, 1.4), ylabel=unit, title="Each seed")
        rows = row.get("budgets", [row])
        right.axvspan(-margin, margin, color=GREY, alpha=0.15, lw=0)
        right.axvline(0, color=GREY, ls=":")
        for place, each in enumerate(rows):
            if each["verdict"] != "needs seeds":
                right.hlines(
                    place, each["low"], each["high"], looks[name]["color"], lw=7, alpha=0.3
                )
            right.plot(each["difference"], place, **looks[name])
        budgets = (f"scale {each['scale']:g}: " if "scale" in each else "" for each in rows)
        labels = [budget + each["verdict"] for budget, each in zip(budgets, rows, strict=True)]
        right.set_yticks(range(len(rows)), labels)
        right.set(xlabel=f"difference in {unit}", ylim=(len(rows) - 0.5, -0.5))
        right.set_title("The 95% interval, and the margin in grey")
        right.grid(False, axis="y")


def _budgets(
    axes: Any, baseline: str, rows: dict[str, Row], looks: dict[str, Json], unit: str
) -> None:
    sides = {baseline: (next(iter(rows.values())), 0)} | {n: (row, 1) for n, row in rows.items()}
    for name, (row, side) in sides.items():
        flops = [(each["flops"][side] or 0) / 1e12 for each in row["budgets"]]
        losses = [each["losses"][side] for each in row["budgets"]]
        axes.plot(flops, [np.mean(seeds) for seeds in losses], label=name, **looks[name])
        for x, seeds in zip(flops, losses, strict=True):
            axes.plot([x] * len(seeds), seeds, "_", color=looks[name]["color"])
        if not side:
            ticks = [float(f"{x:.2g}") for x in flops]
    log_axis(axes.xaxis, ticks)
    axes.set(xlabel="training TFLOP", ylabel=unit, title="Each seed, and the mean")


def comparison(
    canvas: Canvas, name: str, comparison: Comparison, models: dict[str, ModelResults]
) -> None:
    """Each seed and each interval, then a panel for each searched setting, or for the budgets."""
    looks = canvas.models(comparison["means"])
    if scaled := {side: row for side, row in comparison["against"].items() if "budgets" in row}:
        with canvas.figure(name, 2) as (left, right):
            _budgets(left, comparison["baseline"], scaled, looks, measure(comparison))
            _intervals(right, comparison, looks)
        return
    searches = {side: models[side]["search"] for side in looks if "search" in models[side]}
    paths = sorted({path for search in searches.values() for path in search["grid"]})
    height = max(1.3 + 0.3 * len(looks), 2.8 if paths else 0)
    with canvas.figure(name, 1 + len(paths), height) as (first, *others):
        _intervals(first, comparison, looks)
        for axes, path in zip(others, paths, strict=True):
            along = {side: search for side, search in searches.items() if path in search["grid"]}
            _search(axes, path, along, looks)


def _intervals(axes: Any, comparison: Comparison, looks: dict[str, Json]) -> None:
    level = comparison["means"][comparison["baseline"]]["loss"]
    axes.axvline(level, color=GREY, ls=":")
    for place, (side, mean) in enumerate(comparison["means"].items()):
        colour, row = looks[side]["color"], comparison["against"].get(side)
        axes.plot(mean["each"], [place] * mean["seeds"], ls="", fillstyle="none", **looks[side])
        axes.plot(mean["loss"], place, "|", markersize=13, color=colour)
        if row and row["verdict"] != "needs seeds":
            low, high = (mean["loss"] + (row[end] or 0) - (row["difference"] or 0) for end in ENDS)
            axes.hlines(place, low, high, colour, lw=7, alpha=0.3)
    axes.set_yticks(range(len(looks)), list(looks))
    axes.set(xlabel=measure(comparison), ylim=(len(looks) - 0.4, -0.6))
    band = ", and the 95% interval of the difference" if comparison["against"] else ""
    axes.set_title(f"Each seed{band}", size=9)
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.grid(False, axis="y")


def _search(axes: Any, path: str, searches: dict[str, Search], looks: dict[str, Json]) -> None:
    """Along one setting, with the others at their chosen values."""
    values = [trial["setting"][path] for search in searches.values() for trial in search["trials"]]
    positive = all(type(value) in (int, float) and value > 0 for value in values)
    for side, search in searches.items():
        chosen = search["chosen"]
        along = [t for t in search["trials"] if t["setting"] | {path: chosen[path]} == chosen]
        points = [(t["setting"][path], np.nan if t["bpc"] is None else t["bpc"]) for t in along]
        points = sorted(points) if positive else [(str(x), y) for x, y in points]
        axes.plot(*zip(*points, strict=True), label=side, **looks[side])
    if positive:
        log_axis(axes.xaxis, sorted(set(values)))
    axes.set(xlabel=path.rpartition(".")[2], ylabel=BPC)
    axes.set_title(f"The search, on {search['judged_on']}", size=9)
    axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
