"""Holding each side of a comparison against its baseline."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean
from typing import Any, NotRequired, TypedDict

import numpy as np

from lmlab.comparisons.caveats import caveats
from lmlab.comparisons.intervals import compare
from lmlab.comparisons.multiplier import Trend
from lmlab.comparisons.settings import ComparisonConfig
from lmlab.comparisons.sides import Side, judged_on, obstacle, seen_in_scores, seen_note
from lmlab.core.errors import Failure
from lmlab.core.seen import has_new
from lmlab.scoring.metrics import ModelResults


class Mean(TypedDict):
    loss: float
    seeds: int
    each: list[float]


class Row(TypedDict):
    """One side against its baseline. Each pair has the baseline's value first."""

    verdict: str  # an interval's, or a failure's
    reason: str | None  # of a failure, or of an open verdict
    seeds: int
    difference: float | None
    low: float | None
    high: float | None
    detectable: float | None
    losses: NotRequired[list[list[float]]]  # of each seed
    parameters: NotRequired[list[int]]
    flops: NotRequired[list[int | None]]
    seconds: NotRequired[list[float | None]]  # of a run's steps; in no stage's output
    chosen: NotRequired[list[dict[str, Any]]]  # by the searches
    caveats: NotRequired[list[str]]
    unit: NotRequired[str]
    runs: NotRequired[int]  # that were trained just now; in no stage's output
    roles: NotRequired[dict[str, list[str]]]  # of the parameters that an idea adds
    ahead_by_step: NotRequired[int | None]

    # With `scale`, the above are the largest budget's.
    scale: NotRequired[float]
    budgets: NotRequired[list[Row]]
    trend: NotRequired[Trend]
    multiplier: NotRequired[float | None]
    multiplier_low: NotRequired[float | None]
    multiplier_high: NotRequired[float | None]


def failed_row(failure: Failure) -> Row:
    return {
        "verdict": failure.verdict,
        "reason": str(failure),
        "seeds": 0,
        "difference": None,
        "low": None,
        "high": None,
        "detectable": None,
    }


def row_of(a: Side, b: Side, difference: Any = None, reason: str | None = None) -> Row:
    """By their fixed seeds, unless the `Difference` has been found already."""
    return {
        **(difference or compare(a.losses, b.losses)),  # type: ignore[typeddict-item]
        "reason": reason,
        "seeds": len(b.seeds),
        "losses": [a.seeds, b.seeds],
        "parameters": [side.config["size"]["parameters"] for side in (a, b)],
        "flops": [side.config["size"]["flops"] for side in (a, b)],
    }


def mean_of(losses: list[float]) -> Mean:
    return {"loss": fmean(losses), "seeds": len(losses), "each": losses}


class Comparison(TypedDict):
    title: str | None
    about: str | None
    leaderboard: bool
    text: str  # that the verdicts are on: "test", or else "valid"
    unit: str  # of the losses: bits per "character", or per "word"
    margin: float | None
    baseline: str
    means: dict[str, Mean]  # of the sides that have a score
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


# Trains what a comparison needs beyond its sides, and gives the rows of all but the first.
type Experiments = Callable[[ComparisonConfig, dict[str, Side]], dict[str, Row]]


def judge(
    config: ComparisonConfig,
    scored: dict[str, ModelResults],
    failures: dict[str, Failure],
    experiments: Experiments | None,
) -> Comparison:
    """The baseline is the first side that has a score."""
    seen = {name: seen_in_scores(name, scored[name]) for name in config.sides if name in scored}
    by_any = np.any([mask for mask in seen.values() if has_new(mask)], axis=0)
    sides = {name: Side.scored(name, scored[name], mask | by_any) for name, mask in seen.items()}
    baseline = next(iter(sides))
    left_out = {name: why for name in [*sides][1:] if (why := obstacle(sides, baseline, name))}
    sides = {name: side for name, side in sides.items() if name not in left_out}
    models, others = {name: scored[name] for name in sides}, list(sides)[1:]
    if config.trains and experiments:
        against = experiments(config, sides)
    else:
        against = {name: row_of(sides[baseline], sides[name]) for name in others}
    against |= {name: failed_row(failures[name]) for name in config.sides if name in failures}
    judged = {name: row for name, row in against.items() if "losses" in row}
    models = {name: models[name] for name in (baseline, *judged)}

    # The curves and analyses are in bits per character, which a side with unknown words lacks.
    has_bpc = not sides[baseline].vocabulary and all("bpc" in each for each in models.values())
    for name, row in judged.items():
        row["ahead_by_step"] = _ahead_by_step(models[name], models[baseline]) if has_bpc else None
    own = max((row["losses"][0] for row in judged.values()), key=len, default=sides[baseline].seeds)
    notes = seen_note(sides[baseline])
    return {
        "title": config.title,
        "about": config.about,
        "leaderboard": config.leaderboard,
        "text": judged_on(models[baseline]),
        "unit": sides[baseline].unit,
        "margin": config.margin,
        "baseline": baseline,
        "means": {baseline: mean_of(own)} | {n: mean_of(r["losses"][1]) for n, r in judged.items()},
        "against": against,
        "caveats": [*(f"{why}." for why in left_out.values()), *notes, *caveats(models)],
        "analyses": {kind: _analyse(kind, models) for kind in config.analyses if has_bpc},
    }
