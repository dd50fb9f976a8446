"""The law `loss = E + A / N^alpha + B / D^beta`, for N parameters trained on D tokens."""

from typing import NamedTuple

import numpy as np

from lmlab.core.protocol import Floats


class Law(NamedTuple):
    E: float
    A: float
    alpha: float
    B: float
    beta: float

    def loss(self, n: Floats | float, d: Floats | float) -> Floats:
        return np.asarray(self.E + self.A / n**self.alpha + self.B / d**self.beta)


CHINCHILLA = Law(1.69, 406.4, 0.34, 410.7, 0.28)  # Hoffmann et al. (2022), in nats
