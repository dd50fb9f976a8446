"""Predicting from count tables."""

from dataclasses import dataclass

import numpy as np

from lmlab.core.arrays import find, ranges
from lmlab.core.folders import Arrays
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.ngram.counts import Contexts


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

        # From the top order down, each adds its own term and passes on what is left.
        rows = np.arange(len(tokens) * last).reshape(-1, last)
        left = np.ones(rows.size)
        p = np.zeros(rows.size * size, np.float32)
        for level, code in reversed(list(zip(self.levels, codes, strict=False))):
            code = code[:, -last:]
            index, known = find(level.context, code.ravel())
            row, index = rows[:, -code.shape[1] :].ravel()[known], index[known]
            lengths = level.bounds[index + 1] - level.bounds[index]
            entry = ranges(level.bounds[index], lengths)
            place = np.repeat(row * size, lengths) + level.token[entry]
            p[place] += np.repeat(left[row], lengths) * level.own[entry]
            left[row] *= level.backoff[index]
        floor = np.maximum(left / size, np.finfo(np.float32).tiny).astype(np.float32)
        return np.asarray(np.log(p.reshape(-1, last, size) + floor.reshape(-1, last, 1)))
