"""Finding, for each place in a text, the earlier places that end with the same tokens."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Tokens


def padded(tokens: Tokens, vocab_size: int, before: int) -> Tokens:
    """With a token that no text has: `before` times in front of each row, and once behind it.

    In the smallest type that holds them, since NumPy sorts 16-bit numbers in linear time.
    """
    shape = *tokens.shape[:-1], before + tokens.shape[-1] + 1
    result = np.full(shape, vocab_size, np.min_scalar_type(vocab_size))
    result[..., before:-1] = tokens
    return result


@dataclass(frozen=True)
class Grams:
    """Places, sorted by the k tokens that end there, and those with equal tokens in text order."""

    places: Tokens
    group: Tokens  # for each, the number of its k-gram
    start: Tokens  # and the index at which that k-gram's places begin

    @property
    def repeats(self) -> NDArray[np.bool_]:
        return self.start < np.arange(len(self.start))

    def earlier(self, kept: NDArray[np.bool_], lookback: int) -> tuple[Tokens, Tokens]:
        """For each place, the span of `places[kept]` that holds its k-gram's earlier places."""
        if lookback:
            key = (self.group.astype(np.int64) << 32) + self.places
            return key.searchsorted(key - lookback), np.arange(len(key))
        before = kept.cumsum(dtype=np.int32) - kept
        return before[self.start], before


def sorted_grams(text: Tokens, places: Tokens, group: Tokens, longest: int) -> Iterator[Grams]:
    """For k from 1 to `longest`, by one stable sort each. Places of unequal `group` never match."""
    for back in range(longest):
        tokens = text[places - back]
        order = tokens.argsort(kind="stable")
        places, tokens, group = places[order], tokens[order], group[order]
        begins = np.ones(len(places), bool)
        begins[1:] = (tokens[1:] != tokens[:-1]) | (group[1:] != group[:-1])
        group = begins.cumsum(dtype=np.int32) - 1
        yield Grams(places, group, begins.nonzero()[0][group])


@dataclass(frozen=True)
class SortedText:
    """One whole text."""

    text: Tokens  # padded
    grams: list[Grams]  # of 1, 2, ... tokens
    match_lengths: Tokens  # by place

    @classmethod
    def of(cls, tokens: Tokens, vocab_size: int, longest: int) -> SortedText:
        text = padded(tokens, vocab_size, longest)
        places = longest + np.arange(len(tokens))
        grams = list(sorted_grams(text, places, np.zeros(len(places), np.int32), longest))
        match_lengths = np.zeros(len(text), np.uint8)
        for each in grams:
            match_lengths[each.places[each.repeats]] += 1
        return cls(text, grams, match_lengths)
