"""Putting sequences into batches with little padding, and finding the prefixes that they share.

A sequence is the `lengths[i]` tokens from `starts[i]` on. A batch is an array of such numbers i.
"""

from collections.abc import Iterator

import numpy as np

from lmlab.core.arrays import ranges
from lmlab.core.protocol import Tokens

MAX_ROWS = 256  # with `counts.recency`, even the shortest row holds thousands of earlier tokens
MAX_CELLS = 1 << 14  # rows times their length: however much they share, attention sees them whole


def by_length(lengths: Tokens, size: int) -> Iterator[Tokens]:
    """Batches of at most `size` tokens, padding included."""
    order = lengths.argsort(kind="stable")[::-1]
    while len(order):
        rows = min(size // lengths[order[0]], MAX_ROWS)
        yield order[:rows]
        order = order[rows:]


def _shared(tokens: Tokens, starts: Tokens, lengths: Tokens) -> Tokens:
    """How many first tokens each sequence has in common with the one before it."""
    shared = np.minimum(lengths, np.append(0, lengths[:-1]))
    own, before = ranges(starts, shared), ranges(np.roll(starts, 1), shared)
    differs = tokens[own] != tokens[before]
    sequence = np.arange(len(starts)).repeat(shared)[differs]
    np.minimum.at(shared, sequence, own[differs] - starts[sequence])
    return shared


def _relatives_together(tokens: Tokens, starts: Tokens, lengths: Tokens) -> Tokens:
    """An order in which those that share much are neighbours, and such families go by length."""
    spelled = [tokens[at : at + n].tobytes() for at, n in zip(starts, lengths, strict=True)]
    order = np.array(sorted(range(len(spelled)), key=spelled.__getitem__))
    shared = _shared(tokens, starts[order], lengths[order])
    begins_family = shared <= 2  # a primer and a first word cost less than padding
    longest = np.maximum.reduceat(lengths[order], np.flatnonzero(begins_family))
    return order[longest[begins_family.cumsum() - 1].argsort(kind="stable")]


def by_prefix(tokens: Tokens, starts: Tokens, lengths: Tokens, size: int) -> Iterator[Tokens]:
    """Batches of at most `size` distinct prefixes."""
    order = _relatives_together(tokens, starts, lengths)
    shared = _shared(tokens, starts[order], lengths[order])
    first = prefixes = time = 0
    for row, (length, old) in enumerate(zip(lengths[order].tolist(), shared.tolist(), strict=True)):
        prefixes, time = prefixes + length - old, max(time, length)
        if prefixes > size or (row + 1 - first) * time > MAX_CELLS:
            yield order[first:row]
            first, prefixes, time = row, length, length
    yield order[first:]


def distinct_prefixes(rows: Tokens, lengths: Tokens) -> tuple[Tokens, Tokens]:
    """Of padded rows (rows, time): the two parts of a `Packing`. Neighbours share prefixes."""
    place = np.arange(rows.shape[1])
    shared = _shared(rows.ravel(), np.arange(0, rows.size, len(place)), lengths)
    is_new = (shared[:, None] <= place) & (place < lengths[:, None])
    numbers = is_new.cumsum().reshape(rows.shape) - 1
    # A prefix that is not new is that of the row above.
    return np.flatnonzero(is_new), np.maximum.accumulate(numbers * is_new)
