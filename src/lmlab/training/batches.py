"""Which windows each step trains on: a function of the seed and the step's number alone."""

from functools import lru_cache

import numpy as np

from lmlab.core.errors import TextTooShort
from lmlab.core.protocol import Tokens
from lmlab.tokenizers.held_out import TrainingTokens


class Batches:
    def __init__(
        self, tokens: TrainingTokens, rows: int, context: int, shuffled: bool, seed: int
    ) -> None:
        self.tokens, self.rows, self.shuffled, self.seed = tokens, rows, shuffled, seed
        if len(tokens) < 2:
            raise TextTooShort("no tokens are left to train on")
        self.length = min(context, len(tokens) - 1)
        self.per_epoch = len(tokens) // self.length
        self._epoch = lru_cache(2)(self._shuffle)

    def __getitem__(self, step: int) -> Tokens:
        """(rows, length + 1) tokens: the inputs, and one more so that they hold the targets too."""
        places = self.starts(step)[:, None] + np.arange(self.length + 1)
        return self.tokens[places % len(self.tokens)].astype(np.int64)

    def starts(self, step: int) -> Tokens:
        if self.shuffled:
            numbers = range(step * self.rows, (step + 1) * self.rows)
            return np.array([self._epoch(n // self.per_epoch)[n % self.per_epoch] for n in numbers])
        room = len(self.tokens) - self.length
        return np.random.default_rng([self.seed, step]).integers(room, size=self.rows)

    def _shuffle(self, number: int) -> Tokens:
        """One epoch: disjoint windows in random order, cut at a new offset each time.

        The text is read as a ring, so that its ends are met as often as its middle.
        """
        random = np.random.default_rng([self.seed, number])
        return random.integers(len(self.tokens)) + self.length * random.permutation(self.per_epoch)


def spread_windows(tokens: Tokens, context: int, max_tokens: int) -> Tokens:
    """Disjoint windows, as in `Batches`, spread evenly over a text."""
    length = min(context, len(tokens) - 1)
    available = (len(tokens) - 1) // length
    count = min(available, max(max_tokens // length, 1))
    starts = np.arange(count) * available // count * length
    return tokens[starts[:, None] + np.arange(length + 1)].astype(np.int64)
