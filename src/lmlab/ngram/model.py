"""Predicting from count tables."""

from dataclasses import dataclass

import numpy as np

from lmlab.core.arrays import find, ranges
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.core.stored import Arrays
from lmlab.ngram.counts import Contexts

LEAST_LEFT = 1e-25  # so that no probability rounds to 0 in fp32


@dataclass(frozen=True)
class Level:
    """One order. Context i is followed by `token[bounds[i] : bounds[i + 1]]`."""

    context: Tokens
    backoff: Floats
    bounds: Tokens
    token: Tokens
    own: Floats


@dataclass
class History:
    tokens: Tokens | None = None

    @property
    def nbytes(self) -> int:
        return 0 if self.tokens is None else self.tokens.nbytes

    def select(self, rows: Tokens) -> None:
        if self.tokens is not None:
            self.tokens = self.tokens[rows]


class NgramModel:
    context: int | None = None

    def __init__(self, arrays: Arrays, tokenizer: Tokenizer, primer: int) -> None:
        self.tokenizer, self.primer = tokenizer, primer
        self.levels = [
            Level(*(arrays[f"{order}.{field}"] for field in Level.__annotations__))
            for order in range(1, 1 + sum(name.endswith(".own") for name in arrays))
        ]
        tables = {int(n[6:]): table for n, table in arrays.items() if n.startswith("ranks.")}
        self.contexts = Contexts(len(tokenizer.pieces), tables)
        # The lowest order has one context, so its distribution is worked out once.
        self.base = np.full(len(tokenizer.pieces), 1 / len(tokenizer.pieces), np.float32)
        for level in self.levels[:1]:
            self.base *= level.backoff
            self.base[level.token] += level.own

    def start(self) -> History:
        return History()

    def predict(
        self, tokens: Tokens, state: History | None = None, last: int | None = None
    ) -> Floats:
        last, size = last or tokens.shape[1], len(self.tokenizer.pieces)
        longest = max(len(self.levels) - 1, 0)
        if state is not None:
            if state.tokens is not None:
                tokens = np.concatenate([state.tokens, tokens], axis=1)
            state.tokens = tokens[:, max(tokens.shape[1] - longest, 0) :]
        codes = self.contexts.walk(tokens[:, -(last + longest) :], longest)

        # From the top order down, each takes its own terms and passes on what is left.
        rows = np.arange(len(tokens) * last).reshape(-1, last)
        left, terms = np.ones(rows.size, np.float32), []
        for level, code in reversed(list(zip(self.levels, codes, strict=False))[1:]):
            code = code[:, -last:]
            index, known = find(level.context, code.ravel())
            row, index = rows[:, -code.shape[1] :].ravel()[known], index[known]
            lengths = level.bounds[index + 1] - level.bounds[index]
            entry = ranges(level.bounds[index], lengths)
            place = np.repeat(row * size, lengths) + level.token[entry]
            terms.append((place, np.repeat(left[row], lengths) * level.own[entry]))
            left[row] *= level.backoff[index]
        p = np.outer(np.maximum(left, LEAST_LEFT), self.base).ravel()
        for place, own in terms:
            p[place] += own
        return np.log(p, out=p).reshape(-1, last, size)
