"""Training windows that teach attention to copy.

Plain text rewards copying so rarely that a small network never learns it. In a random string that
repeats, copying is the only way to gain. The skill then carries over to strings planted in text.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from lmlab.core.params import Config, Share
from lmlab.core.protocol import Tokenizer, Tokens
from lmlab.training.batches import Batches

MIN_PERIOD = 4
PLANTED = range(12, 33)  # the lengths of planted strings, in tokens


class CurriculumConfig(Config):
    drill: Share = 0.25  # the start of the run, in which every window is a repeating string
    tiled: Share = 0.25  # of the later windows, those that still are
    planted: Share = 0.6  # and those that are text with a random string in two places

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.tiled + self.planted > 1:
            raise ValueError("tiled and planted add up to more than 1")
        return self


class Curriculum:
    """Stands in for `batches`, and is likewise a function of the seed and the step alone."""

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
