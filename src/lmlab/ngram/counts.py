"""Counting n-grams of any order over any vocabulary, with sorts in place of dictionaries.

A context is one integer, its tokens being the digits in base `size`, the oldest last. So
dividing by `size` forgets the oldest token, and `context * size + token` is an n-gram's key.
"""

from collections.abc import Iterator

import numpy as np

from lmlab.core.arrays import find, run_starts
from lmlab.core.errors import TextTooShort
from lmlab.core.protocol import Tokens

Levels = list[tuple[Tokens, Tokens]]
SMALL = 1 << 25  # so few codes can be ranked with a table in place of a sort


def tally(keys: Tokens) -> tuple[Tokens, Tokens]:
    """The distinct keys and how often each occurs. Sorts `keys` in place."""
    keys.sort()
    starts = run_starts(keys)
    return keys[starts], np.diff(starts, append=len(keys))


def _ranked(codes: Tokens, bound: int) -> tuple[Tokens, Tokens]:
    """The distinct codes, and each code's rank among them."""
    if bound > SMALL:
        return np.unique(codes, return_inverse=True)
    met = np.zeros(bound, bool)
    met[codes] = True
    return np.flatnonzero(met), (met.cumsum() - 1)[codes]


class Contexts:
    """Numbers the contexts of each length.

    Where another digit would overflow 64 bits, the contexts of that length are renumbered by
    their rank in `tables[length]`, the sorted list of those met in training.
    """

    def __init__(self, size: int, tables: dict[int, Tokens]) -> None:
        self.size, self.tables = size, tables

    def walk(self, tokens: Tokens, longest: int, learn: bool = False) -> Iterator[Tokens]:
        """For each length from 0, the context of that length before each place that has one.

        `tokens` is (..., n), and place n, after the last token, is included.
        A negative number is a context that training never met.
        """
        n = tokens.shape[-1]
        code, bound = np.zeros((*tokens.shape[:-1], n + 1), np.int64), 1
        yield code
        for length in range(1, min(longest, n) + 1):
            code = code[..., 1:] * self.size
            code += tokens[..., : n + 1 - length]
            bound *= self.size
            if learn and self._renumbers(bound, longest - length):
                self.tables[length], code = _ranked(code, bound)
                bound = len(self.tables[length])
            else:
                code = self.renumber(code, length)
            yield code

    def renumber(self, code: Tokens, length: int) -> Tokens:
        """By rank, if the contexts of this length have a table."""
        if length not in self.tables:
            return code
        rank, known = find(self.tables[length], code)
        return np.where(known, rank, -1)

    def _renumbers(self, bound: int, to_come: int) -> bool:
        """If overflow lies ahead: at the last length where it is cheap, or else possible."""
        overflows = to_come > 0 and bound * self.size ** (to_come + 1) >= 1 << 63
        last_chance = bound <= SMALL < bound * self.size or bound * self.size**2 >= 1 << 63
        return overflows and last_chance

    def shorten(self, code: Tokens, length: int) -> tuple[Tokens, Tokens]:
        """Contexts of this length without their oldest token, and that token."""
        digits = self.tables[length][code] if length in self.tables else code
        return np.divmod(digits, self.size)


def count(tokens: Tokens, size: int, order: int) -> tuple[Contexts, Levels]:
    """Sorted keys and counts for orders 1 to `order`.

    The top order has plain counts. Each lower one has continuation counts: the number of
    distinct tokens met to the left of the n-gram.
    """
    if len(tokens) < order:
        raise TextTooShort(f"{len(tokens)} tokens are too few for order {order}")
    contexts, first = Contexts(size, {}), []
    for length, code in enumerate(contexts.walk(tokens[:-1], order - 1, learn=True)):
        first.append(code[0] * size + tokens[length])
    code *= size
    code += tokens[order - 1 :]
    levels = [tally(code)]
    met = levels[0][0]
    for length in range(order - 1, 0, -1):
        context, token = np.divmod(met, size)
        levels.append(tally(contexts.shorten(context, length)[0] * size + token))
        met = levels[-1][0]
        # The text's first n-gram has nothing to its left, but is itself a left extension.
        if not (met == first[length - 1]).any():
            met = np.append(met, first[length - 1])
    return contexts, levels[::-1]
