"""Arrays of characters or of tokens: runs, searches, and the passages that two texts share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Tokens

# By code point, with the end of a text among them. The last entry stands for all later ones.
_SPACES = np.array([code == 0 or chr(code).isspace() for code in range(0x3002)])
MIX = np.uint64(0x9E3779B97F4A7C15)  # multiplying by a large odd number mixes the bits
AT_ONCE = 1 << 15  # passages, so that their hashes stay in the processor's cache


def code_points(text: str) -> Tokens:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def is_space(codes: Tokens) -> NDArray[np.bool_]:
    return _SPACES.take(codes, mode="clip")


def begins_character(utf8: bytes) -> NDArray[np.bool_]:
    """For each byte, whether it is not a continuation byte."""
    return np.frombuffer(utf8, np.uint8) >> 6 != 0b10


def ranges(starts: Tokens, lengths: Tokens) -> Tokens:
    """`arange(start, start + length)` for each pair, end to end."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths)


def run_starts(values: Tokens) -> Tokens:
    """Where each run of equal values begins."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return np.flatnonzero(first)


def find(table: Tokens, keys: Tokens) -> tuple[Tokens, NDArray[Any]]:
    """The index of each key in a sorted, non-empty table, and whether it is really there."""
    index = np.minimum(table.searchsorted(keys), len(table) - 1)
    return index, table[index] == keys


def passage_hashes(text: Tokens, length: int, width: int = 1) -> Tokens:
    """A 64-bit hash of the passage that starts at each place, built by doubling.

    Each number of `text` may already stand for the `width` places from its own on.
    """
    hashes = text.astype(np.uint64)
    while width < length:
        step = min(width, length - width)
        left = hashes[:-step] * MIX
        hashes = (left ^ (left >> np.uint64(29))) + hashes[step:]
        width += step
    return hashes


def all_passages(text: Tokens, length: int) -> Iterator[Tokens]:
    """The `passage_hashes` of a long text, a few at a time."""
    for at in range(0, len(text) - length + 1, AT_ONCE):
        yield passage_hashes(text[at : at + AT_ONCE + length - 1], length)


def covered(starts: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """From whether a passage starts at each place, to whether each place lies in one."""
    return np.convolve(starts, np.ones(length)) > 0


def in_shared_passage(text: Tokens, other: Iterable[Tokens], length: int) -> NDArray[np.bool_]:
    """For each place, whether it lies in a passage that `other`, given in blocks, has too."""
    if len(text) < length:
        return np.zeros(len(text), bool)
    wanted, place = np.unique(passage_hashes(text, length), return_inverse=True)
    # Most passages are not wanted; a part of their hash says so more cheaply than a search.
    maybe = np.zeros(1 << 24, bool)
    maybe[wanted >> np.uint64(40)] = True
    seen, held = np.zeros(len(wanted), bool), text[:0]
    for block in other:
        held = np.concatenate([held[1 - length :], block])
        for hashes in all_passages(held, length):
            index, found = find(wanted, hashes[maybe[(hashes >> np.uint64(40)).view(np.int64)]])
            seen[index[found]] = True
    return covered(seen[place], length)
