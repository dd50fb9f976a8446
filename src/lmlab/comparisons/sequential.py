"""Adding seeds until there is a verdict, by repeated confidence intervals.

Jennison and Turnbull (1989): if the intervals of all planned looks hold at once, then so does
the one that we stop at, whatever made us stop. Each look gets an equal share of the 5%.
"""

import math
from collections.abc import Callable

from lmlab.comparisons.intervals import CONFIDENCE, Difference, Losses, compare, noise, verdict_of

LOOKS = (4, 6, 10, 16, 32, 64)  # seeds; the most that are allowed are the last look


def looks(max_seeds: int) -> list[int]:
    return [*(seeds for seeds in LOOKS if seeds < max_seeds), max_seeds]


def _is_hopeless(a: Losses, b: Losses, difference: float, margin: float) -> bool:
    """Whether endless seeds would leave it open too, wherever they are likely to end."""
    text, seeds = noise(a, b)
    floor, slack = text.reach(1 - (1 - CONFIDENCE) / 4), 2 * math.sqrt(seeds.variance)
    ends = max(abs(difference) - slack, 0), abs(difference) + slack
    return all(verdict_of(end, floor, margin) == "within noise" for end in ends)


def decide(
    losses: Callable[[int], tuple[Losses, Losses]], margin: float, max_seeds: int
) -> tuple[Difference, str | None]:
    """`losses` gives both sides' first so many seeds. Also gives the reason for no verdict."""
    for seeds in (planned := looks(max_seeds)):
        a, b = losses(seeds)
        found = compare(a, b, margin, len(planned))
        if found["verdict"] != "within noise":
            return found, None
        if _is_hopeless(a, b, found["difference"], margin):
            return found, "the text is too short to tell, and more seeds would not help"
    return found, f"{max_seeds} seeds were not enough to tell"
