"""What a gain is worth: the baseline's FLOPs over the other side's, at equal loss.

Between two budgets, a side's loss is taken to be straight in the logarithm of its FLOPs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, TypedDict

from lmlab.comparisons.intervals import Losses, compare

MAX_EXTRAPOLATION = 2  # times beyond the budgets that were run

type Curve = Sequence[tuple[float, float]]  # the FLOPs and the loss, from the smallest budget up
Trend = Literal["grows", "fades", "unclear"]


class Multiplier(TypedDict):
    multiplier: float | None
    multiplier_low: float | None
    multiplier_high: float | None


def _flops_for(curve: Curve, loss: float) -> float | None:
    """At which the curve first comes down to this loss."""
    segments = list(pairwise(curve))
    reaching = (each for each in segments if each[1][1] <= loss)
    (start, above), (end, below) = next(reaching, segments[-1])
    if below >= above or end <= start:
        return None
    span = math.log(end / start)
    log = math.log(start) + span * (above - loss) / (above - below)
    least, most = curve[0][0] / MAX_EXTRAPOLATION, curve[-1][0] * MAX_EXTRAPOLATION
    return math.exp(log) if math.log(least) <= log <= math.log(most) else None


def _ratio(baseline: Curve, other: Curve, shift: float) -> float | None:
    """At the lowest loss that both reach, with the other's losses all moved by `shift`."""
    other = [(flops, loss + shift) for flops, loss in other]
    loss = max(min(loss for _, loss in curve) for curve in (baseline, other))
    theirs, own = _flops_for(baseline, loss), _flops_for(other, loss)
    return theirs / own if theirs and own else None


def multiplier(baseline: Curve, other: Curve, reach: float | None) -> Multiplier:
    """`reach` is half the interval of the difference in loss, if the seeds allow one."""
    if reach is None or len(baseline) < 2 or not all(flops for flops, _ in (*baseline, *other)):
        return {"multiplier": None, "multiplier_low": None, "multiplier_high": None}
    return {
        "multiplier": _ratio(baseline, other, 0),
        "multiplier_low": _ratio(baseline, other, reach),
        "multiplier_high": _ratio(baseline, other, -reach),
    }


def trend(smallest: tuple[Losses, Losses], largest: tuple[Losses, Losses]) -> Trend:
    """Of the second side's gain over the first, from one budget to another."""
    seeds = min(len(side.blocks) for side in (*smallest, *largest))
    pairs = ((a.first(seeds), b.first(seeds)) for a, b in (smallest, largest))
    before, after = (Losses(b.blocks - a.blocks, True, luck="the same") for a, b in pairs)
    names: dict[str, Trend] = {"better": "grows", "worse": "fades"}
    return names.get(compare(before, after)["verdict"], "unclear")
