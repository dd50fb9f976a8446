"""Which windows each step trains on: a function of the seed and the step's number alone."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lmlab.core.errors import TextTooShort
from lmlab.core.params import Config, Share
from lmlab.core.protocol import Tokenizer, Tokens
from lmlab.tokenizers.tokens import TrainingTokens

MIN_PERIOD = 4
PLANTED = range(12, 33)  # the lengths of planted strings, in tokens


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

    def visited(self, steps: int) -> NDArray[np.bool_]:
        """For each place, whether it may be an input in these first steps."""
        size = len(self.tokens)
        if steps * self.rows >= self.per_epoch:
            return np.ones(size, bool)
        visited = np.zeros(size, bool)
        for step in range(steps):
            visited[(self.starts(step)[:, None] + np.arange(self.length)) % size] = True
        return visited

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


class CurriculumConfig(Config):
    drill: Share = 0.25  # the start of the run, in which every window is a repeating string
    tiled: Share = 0.25  # of the later windows, those that still are
    planted: Share = 0.6  # and those that are text with a random string in two places

    def check(self) -> None:
        if self.tiled + self.planted > 1:
            raise ValueError("tiled and planted add up to more than 1")


class Curriculum:
    """Stands in for `batches`, with windows that teach attention to copy.

    Plain text rewards copying so rarely that a small network never learns it. In a random string
    that repeats, copying is the only way to gain. The skill then carries over to strings in text.
    """

    def __init__(
        self, batches: Batches, config: CurriculumConfig, tokenizer: Tokenizer, steps: int
    ) -> None:
        self.batches, self.config, self.drill_steps = batches, config, config.drill * steps
        self.starts = batches.starts
        is_letters = [piece.decode(errors="replace").isalnum() for piece in tokenizer.pieces]
        self.letters = np.flatnonzero(is_letters) if any(is_letters) else np.arange(len(is_letters))

    def __getitem__(self, step: int) -> Tokens:
        random = np.random.default_rng([self.batches.seed, step, 1])  # not the text's stream
        windows, drilling = self.batches[step], step < self.drill_steps
        for window, draw in zip(windows, random.random(len(windows)), strict=True):
            if drilling or draw < self.config.tiled:
                self._tile(window, step / self.drill_steps if drilling else 1, random)
            elif draw < self.config.tiled + self.config.planted:
                self._plant(window, random)
        return windows

    def _tile(self, window: Tokens, progress: float, random: np.random.Generator) -> None:
        """Near copies are found first, so the longest period grows from an eighth to a half."""
        longest = int(np.interp(progress, [0, 1], [len(window) / 8, len(window) / 2]))
        period = random.integers(MIN_PERIOD, max(longest, MIN_PERIOD), endpoint=True)
        window[:] = np.resize(random.choice(self.letters, period), len(window))

    def _plant(self, window: Tokens, random: np.random.Generator) -> None:
        size = min(random.choice(PLANTED), len(window) // 2)
        first, second = np.sort(random.integers(len(window) - 2 * size, size=2, endpoint=True))
        string = random.choice(self.letters, size)
        window[first : first + size] = window[second + size : second + 2 * size] = string
