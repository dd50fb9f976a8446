"""Loss against the length of the context."""

from itertools import pairwise

import numpy as np

from lmlab.core.files import Json
from lmlab.core.protocol import Floats


def spans(length: int, singles: int = 8) -> list[tuple[int, int]]:
    """1 to 8 singly, then 9-16, 17-32 and so on, ends included."""
    edges = list(range(min(singles, length) + 1))
    while edges[-1] < length:
        edges.append(min(2 * edges[-1], length))
    return [(before + 1, last) for before, last in pairwise(edges)]


def by_position(bits: Floats, groups: list[tuple[int, int]]) -> Json:
    """The mean of (windows, length) losses after each amount of context."""
    means = {}
    for first, last in groups:
        label = str(first) if first == last else f"{first}-{last}"
        means[label] = float(bits[:, first - 1 : last].mean(dtype=np.float64))
    return means
