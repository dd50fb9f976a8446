"""Array helpers shared by the tokenizers and the count models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Tokens

# By code point, with the end of a text among them. The last entry stands for all later ones.
_SPACES = np.array([code == 0 or chr(code).isspace() for code in range(0x3002)])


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
