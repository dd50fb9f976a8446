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

from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lmlab.core.params import Config
from lmlab.core.protocol import Tokens
from lmlab.nets.limits import Context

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
    max_tokens: int = Field(default=4_000_000, ge=1000, le=1 << 26)  # the last, of a longer text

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
