"""Whether one model is better than another, beyond the luck of the text and of the seeds.

Each side is a table of losses, with a row for each seed and a column for each block of the text.
The variance of the difference between the two means has three parts: how the difference varies
from block to block, and how each side's mean varies from seed to seed. Each is estimated from few
values, so the interval is Student's, with Welch and Satterthwaite's degrees of freedom.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
from scipy.special import stdtrit as student_quantile

from lmlab.core.protocol import Floats

CONFIDENCE, POWER = 0.95, 0.8
# Blocks are long, because neighbouring characters are not independent.
MAX_BLOCKS, MIN_BLOCKS, MIN_BLOCK = 30, 10, 100

Verdict = Literal["better", "worse", "within noise", "needs seeds"]


class Difference(TypedDict):
    difference: float
    low: float
    high: float
    detectable: float  # a true difference of this size gets a verdict four times in five
    verdict: Verdict


@dataclass(frozen=True)
class Losses:
    blocks: Floats  # (seeds, blocks), in bits a character
    seeded: bool  # whether another seed would give another model

    @property
    def lacks_seeds(self) -> bool:
        return self.seeded and len(self.blocks) < 2


def block_means(bits: Floats) -> Floats:
    """From the bits of each character to those of a few equal blocks, with the same mean."""
    count = min(max(len(bits) // MIN_BLOCK, MIN_BLOCKS), MAX_BLOCKS)
    starts = np.arange(count) * len(bits) // count
    return np.add.reduceat(bits, starts) * count / len(bits)


def _seed_variance(losses: Floats) -> tuple[float, int]:
    """Of the mean over the seeds, with its degrees of freedom."""
    seeds = len(losses)
    return (float(losses.mean(1).var(ddof=1)) / seeds, seeds - 1) if seeds > 1 else (0.0, 1)


def _counted_twice(losses: Floats) -> float:
    """A seed's luck in a single block shows in the variance over seeds and in that over blocks."""
    seeds, blocks = losses.shape
    residuals = losses - losses.mean(1, keepdims=True) - losses.mean(0) + losses.mean()
    freedom = max(seeds - 1, 1) * (blocks - 1)
    return float(np.square(residuals).sum()) / freedom / losses.size


def compare(a: Losses, b: Losses) -> Difference:
    """`b - a`. If a side lacks seeds, the interval covers only the noise that could be seen."""
    by_block = b.blocks.mean(0) - a.blocks.mean(0)
    text = (
        by_block.var(ddof=1) / len(by_block) - _counted_twice(a.blocks) - _counted_twice(b.blocks)
    )
    parts = [(max(text, 0), len(by_block) - 1), _seed_variance(a.blocks), _seed_variance(b.blocks)]
    variance = sum(part for part, _ in parts)
    freedom = 1 / sum((part / variance) ** 2 / n for part, n in parts) if variance else 1

    difference, error = float(by_block.mean()), math.sqrt(variance)
    margin = float(student_quantile(freedom, (1 + CONFIDENCE) / 2)) * error
    verdict: Verdict = "better" if difference < 0 else "worse"
    if abs(difference) <= margin:
        verdict = "within noise"
    if a.lacks_seeds or b.lacks_seeds:
        verdict = "needs seeds"
    return {
        "difference": difference,
        "low": difference - margin,
        "high": difference + margin,
        "detectable": margin + float(student_quantile(freedom, POWER)) * error,
        "verdict": verdict,
    }
