"""Count-based distributions for a network to choose among, after Neubig and Dyer (2016).

An *expert* of order k looks up the earlier places where the last k tokens occurred, keeps some of
them, and predicts what followed there, each place with equal weight. Which places it keeps:

- `first`: those whose follower had never followed these k tokens before;
- `wider`: those whose follower had, but never after the same k + 1 tokens;
- `again`: the rest;
- `recent`: all that lie at most `lookback` tokens back. The params call these `windows`.

The first three add up to the plain counts. Taking weight off `first` is absolute discounting, and
`first` with `wider` gives Kneser-Ney's continuation counts, so the gate can learn either.

One number for each token decides all this: its *match length*, the length of the longest run of
tokens that ends with it and has occurred before.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from lmlab.core.params import Config
from lmlab.core.protocol import Tokens
from lmlab.nets.limits import Context

PIECE = 1 << 16  # about so many places are sorted at a time
Order = Annotated[int, Field(ge=1, le=16)]


class Expert(NamedTuple):
    order: int
    kind: Literal["first", "wider", "again", "recent"]
    lookback: int = 0

    def keeps(self, match_lengths: Tokens) -> NDArray[np.bool_]:
        """Of places, given their followers' match lengths."""
        if self.kind == "first":
            return match_lengths <= self.order
        if self.kind == "wider":
            return match_lengths == self.order + 1
        if self.kind == "again":
            return match_lengths > self.order + 1
        return np.ones(len(match_lengths), bool)


class CountsConfig(Config):
    order: Order = 5  # the most tokens of context that are looked up
    windows: list[Context] = Field(default=[512, 8192], max_length=8)
    window_order: Order = 3  # the same, for the recent experts
    unigram_windows: list[Context] = Field(default=[], max_length=8)  # for experts of order 0
    recency: list[Context] = Field(default=[], max_length=8)  # lookbacks that raise logits
    max_tokens: int = Field(default=50_000_000, ge=1000, le=1 << 26)  # drawn from a longer text

    @property
    def longest(self) -> int:
        """The longest run of tokens whose earlier occurrences matter."""
        return self.order + 2

    @property
    def reach(self) -> int:
        """How many earlier tokens `recency` looks at."""
        return max(self.recency, default=0)

    @property
    def experts(self) -> list[Expert]:
        experts = []
        for order in range(1, self.order + 1):
            experts += [Expert(order, "first"), Expert(order, "wider"), Expert(order, "again")]
            if order <= self.window_order:
                experts += [Expert(order, "recent", n) for n in self.windows]
        return experts + [Expert(0, "recent", n) for n in self.unigram_windows]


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

    def earlier(
        self, asked: Tokens, kept: NDArray[np.bool_], lookback: int
    ) -> tuple[Tokens, Tokens]:
        """For each of `places[asked]`, the span of `places[kept]` with its gram's earlier ones."""
        if lookback:
            key = (self.group.astype(np.int64) << 32) + self.places
            return key.searchsorted(key[asked] - lookback), asked
        before = kept.cumsum(dtype=np.int32) - kept
        return before[self.start[asked]], before[asked]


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


def in_pieces[T](work: Callable[[Tokens], T], text: Tokens, before: int) -> list[T]:
    """Divide the places of a `padded` text by their tokens, in order, and work on each piece.

    Equal grams have equal tokens, so pieces need nothing of each other, and fit the CPU's cache.
    """
    tokens = text[before:-1]
    places = tokens.argsort(kind="stable")
    places += before
    cuts = np.unique(text[places].searchsorted(text[places[PIECE::PIECE]]))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, np.split(places, cuts)))
