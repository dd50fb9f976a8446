"""Reshaping a next-token distribution, and drawing from it."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from lmlab.core.params import Config
from lmlab.core.protocol import Floats, Tokens


class Sampler(Config):
    temperature: NonNegativeFloat = 1.0  # 0 is greedy
    top_k: PositiveInt | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    beams: Annotated[int, Field(ge=1, le=1024)] | None = None

    def check(self) -> None:
        if self.beams and (self.temperature != 1 or self.top_k or self.top_p or self.min_p):
            raise ValueError("beams excludes temperature, top_k, top_p and min_p")

    def _weights(self, log_p: Floats) -> Floats:
        """Odds (rows, vocabulary) after temperature, top-k, top-p and min-p, in turn."""
        top_k = self.top_k if self.temperature else 1
        below_top = (log_p - log_p.max(1, keepdims=True)).astype(np.float64)
        p = np.exp(below_top / max(self.temperature, 1e-30) if self.temperature else below_top)
        if top_k or self.top_p:
            order = np.argsort(-log_p, 1, kind="stable")
            ranked = np.take_along_axis(p, order, 1)
            if top_k:
                ranked[:, top_k:] = 0
            if self.top_p and self.top_p < 1:
                mass = ranked.cumsum(1) / ranked.sum(1, keepdims=True)
                # A token goes once those before it reach p, give or take fp32 rounding.
                ranked[:, 1:][mass[:, :-1] >= self.top_p - 1e-7] = 0
            np.put_along_axis(p, order, ranked, 1)
        if self.min_p:
            p[p < self.min_p - 1e-7] = 0  # the top token's p is 1 here
        return p

    def distribution(self, log_p: Floats) -> Floats:
        weights = self._weights(log_p)
        return weights / weights.sum(1, keepdims=True)

    def draw(self, log_p: Floats, random: np.random.Generator) -> Tokens:
        mass = self._weights(log_p).cumsum(1)
        return (mass > random.random((len(mass), 1)) * mass[:, -1:]).argmax(1)
