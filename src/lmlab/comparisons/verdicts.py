"""Holding each side of a comparison against its baseline, with whatever makes that unfair."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean
from typing import Any, TypedDict

from lmlab.comparisons.intervals import Difference, compare
from lmlab.comparisons.settings import ComparisonConfig
from lmlab.comparisons.sides import Side, judged_on, obstacle
from lmlab.core.saved import Metadata, trained_networks
from lmlab.scoring.metrics import ModelResults

MIN_STEPS = 100  # in which networks get past their start


def listed(names: list[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _groups(descriptions: list[tuple[str, str]]) -> str | None:
    """Which names have which description, if there are several."""
    groups = defaultdict(list)
    for name, description in dict.fromkeys(descriptions):
        groups[description].append(name)
    parts = (f"{description} for {listed(names)}" for description, names in groups.items())
    return "; ".join(parts) if len(groups) > 1 else None


def _grid(config: Metadata) -> str:
    grid = config["search"]["grid"] if "search" in config else {}
    return " and ".join(f"`{path}` over {values}" for path, values in grid.items()) or "none"


def caveats(configs: Mapping[str, Metadata]) -> Iterator[str]:
    if outside := [name for name, config in configs.items() if "outside_data" in config]:
        yield f"{listed(outside)} learned from outside data, which may hold the scored text."
    networks = [
        (name, each) for name, config in configs.items() for each in trained_networks(config)
    ]
    for name, network in networks:
        for path in network["search"]["at_edge"] if "search" in network else []:
            best = network["search"]["chosen"][path]
            yield f"For `{name}`, the best `{path}` is {best}, at the edge of its grid."
    if unequal := _groups([(name, _grid(network)) for name, network in networks]):
        yield f"The searches differ: {unequal}."
    elif len(dict(networks)) > 1 and "search" not in networks[0][1]:
        yield "No side was searched, so a difference may come from how well a rate suits it."
    made = [(n, each["trained_with"]) for n, each in networks if "trained_with" in each]
    described = [(n, "{device}, {precision}, torch {torch}".format(**how)) for n, how in made]
    if unequal := _groups(described):
        yield f"The sides were not trained alike: {unequal}."


class Mean(TypedDict):
    loss: float
    seeds: int
    each: list[float]


class Row(Difference):
    ahead_by_step: int | None


class Comparison(TypedDict):
    title: str | None
    about: str | None
    leaderboard: bool
    text: str  # that the verdicts are on: "test", or else "valid"
    unit: str  # of the losses: bits per "character", or per "word"
    baseline: str
    means: dict[str, Mean]
    against: dict[str, Row]
    caveats: list[str]
    analyses: dict[str, Any]  # what each one's `measure` gave


def _ahead_by_step(model: ModelResults, baseline: ModelResults) -> int | None:
    """When the first seed's validation curve is first seen below the baseline's final loss."""
    curve = [point for point in model.get("training", {}).get("curve", []) if "valid_bits" in point]
    # The curve of a long text, or in short windows, is not on the scale of the final score.
    level = baseline["bpc_windows"] / model["seeds"][0]["bpc_windows"]
    below = (p["step"] for p in curve if p["valid_bits"] < level * curve[-1]["valid_bits"])
    return next(below, None)


def _analyse(kind: str, models: dict[str, ModelResults]) -> Any:
    module = f"lmlab.comparisons.{kind}.measure"
    return import_module(module).measure(models) if find_spec(module) else None


def judge(config: ComparisonConfig, scored: dict[str, ModelResults]) -> Comparison:
    """`scored` has the summary of each side, by name."""
    baseline = config.sides[0]
    sides = {name: Side.scored(name, scored[name]) for name in config.sides}
    left_out = {name: why for name in sides if (why := obstacle(sides, baseline, name))}
    models = {name: scored[name] for name in sides if name not in left_out}
    others = list(models)[1:]
    # The curves and analyses are in bits per character, which a side with unknown words lacks.
    has_bpc = not sides[baseline].vocabulary and all("bpc" in each for each in models.values())
    against: dict[str, Row] = {}
    for name in others:
        difference = compare(sides[baseline].losses, sides[name].losses)
        ahead = _ahead_by_step(models[name], models[baseline]) if has_bpc else None
        against[name] = {**difference, "ahead_by_step": ahead}

    notes = [f"{why}." for why in left_out.values()] + list(caveats(models))
    steps = max((m["training"]["steps"] for m in models.values() if "training" in m), default=0)
    if others and 0 < steps < MIN_STEPS:
        notes.append(
            f"No network here took more than {steps} steps, "
            "so this shows which starts faster, not which design is better."
        )
    return {
        "title": config.title,
        "about": config.about,
        "leaderboard": config.leaderboard,
        "text": judged_on(models[baseline]),
        "unit": sides[baseline].unit,
        "baseline": baseline,
        "means": {
            name: {"loss": fmean(side.seeds), "seeds": len(side.seeds), "each": side.seeds}
            for name, side in sides.items()
            if name in models
        },
        "against": against,
        "caveats": notes,
        "analyses": {kind: _analyse(kind, models) for kind in config.analyses if has_bpc},
    }
