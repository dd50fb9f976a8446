"""Whether one model is better than another, beyond the luck of the text and of the seeds.

Each side is a table of losses, with a row for each seed and a column for each block of the text.
The variance of the difference between the two means has two parts: how it varies from block to
block, and from seed to seed. Each is estimated from few values, so each gets its own Student's
quantile, and the two half-widths add as the sides of a right triangle do (Banerjee, 1961).
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from scipy.special import stdtrit as student_quantile

from lmlab.core.protocol import Floats

CONFIDENCE, POWER = 0.95, 0.8
# Blocks are long, because neighbouring characters are not independent.
MAX_BLOCKS, MIN_BLOCKS, MIN_BLOCK = 30, 10, 100

Verdict = Literal["better", "worse", "equivalent", "within noise", "needs seeds"]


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
    luck: object = None  # the first seed and the tokenizer: sides that have the same are paired

    @property
    def lacks_seeds(self) -> bool:
        return self.seeded and len(self.blocks) < 2

    def first(self, seeds: int) -> Losses:
        return replace(self, blocks=self.blocks[:seeds])


def block_means(bits: Floats) -> Floats:
    """From the bits of each character to those of a few equal blocks, with the same mean."""
    count = min(max(len(bits) // MIN_BLOCK, MIN_BLOCKS), MAX_BLOCKS)
    starts = np.arange(count) * len(bits) // count
    return np.add.reduceat(bits, starts) * count / len(bits)


class Noise(NamedTuple):
    variance: float
    freedom: float

    def reach(self, probability: float) -> float:
        return float(student_quantile(self.freedom, probability)) * math.sqrt(self.variance)


def _seed_noise(tables: list[Floats]) -> Noise:
    """Of a sum of independent means, with Welch and Satterthwaite's degrees of freedom."""
    parts = [(float(t.mean(1).var(ddof=1)) / len(t), len(t) - 1) for t in tables if len(t) > 1]
    variance = sum(part for part, _ in parts)
    return Noise(variance, 1 / sum((v / variance) ** 2 / n for v, n in parts) if variance else 1)


def _counted_twice(losses: Floats) -> float:
    """A seed's luck in a single block shows in the variance over seeds and in that over blocks."""
    seeds, blocks = losses.shape
    residuals = losses - losses.mean(1, keepdims=True) - losses.mean(0) + losses.mean()
    freedom = max(seeds - 1, 1) * (blocks - 1)
    return float(np.square(residuals).sum()) / freedom / losses.size


def noise(a: Losses, b: Losses) -> tuple[Noise, Noise]:
    """Of the text, and of the seeds. Pairs are independent of each other, however alike within."""
    paired = a.luck is not None and a.luck == b.luck and len(a.blocks) == len(b.blocks)
    tables = [b.blocks - a.blocks] if paired else [a.blocks, b.blocks]
    by_block = b.blocks.mean(0) - a.blocks.mean(0)
    text = float(by_block.var(ddof=1)) / len(by_block) - sum(map(_counted_twice, tables))
    return Noise(max(text, 0), len(by_block) - 1), _seed_noise(tables)


def verdict_of(difference: float, reach: float, margin: float | None) -> Verdict:
    if margin and abs(difference) + reach < margin:
        return "equivalent"
    if abs(difference) <= reach:
        return "within noise"
    return "better" if difference < 0 else "worse"


def compare(a: Losses, b: Losses, margin: float | None = None, looks: int = 1) -> Difference:
    """`b - a`. If a side lacks seeds, the interval covers only the noise that could be seen.

    It holds at each of so many `looks` at once. Each has further seeds but the same text, whose
    luck is so met only once: it counts for two looks, to leave room for that of the search.
    """
    text, seeds = noise(a, b)
    tail, difference = (1 - CONFIDENCE) / 2, float(b.blocks.mean() - a.blocks.mean())
    reach = math.hypot(text.reach(1 - tail / min(looks, 2)), seeds.reach(1 - tail / looks))
    lacks_seeds = a.lacks_seeds or b.lacks_seeds
    return {
        "difference": difference,
        "low": difference - reach,
        "high": difference + reach,
        "detectable": reach + math.hypot(text.reach(POWER), seeds.reach(POWER)),
        "verdict": "needs seeds" if lacks_seeds else verdict_of(difference, reach, margin),
    }
