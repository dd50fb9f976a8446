"""Fitting `loss = E + A / N^alpha + B / D^beta` to runs of N parameters and D tokens."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lmlab.core.files import Json
from lmlab.core.protocol import Floats

RESAMPLES = 200
EXPONENTS = 0.01, 2.0  # the range that is searched


class Law(NamedTuple):
    E: float
    A: float
    alpha: float
    B: float
    beta: float

    def loss(self, n: Floats | float, d: Floats | float) -> Floats:
        return np.asarray(self.E + self.A / n**self.alpha + self.B / d**self.beta)


CHINCHILLA = Law(1.69, 406.4, 0.34, 410.7, 0.28)  # Hoffmann et al. (2022), in nats


def fit_law(n: Floats, d: Floats, loss: Floats) -> Law:
    """Least squares. For given exponents the rest is linear, so search a grid that closes in."""
    centre, radius = np.array([1.0, 1.0]), 1.0
    for _ in range(5):
        axes = np.clip(centre[:, None] + radius * np.linspace(-1, 1, 21), *EXPONENTS)
        alpha, beta = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes))
        terms = [np.ones((len(alpha), len(n))), (n / n.min()) ** -alpha, (d / d.min()) ** -beta]
        x = np.stack(terms, -1)  # (grid, runs, 3)
        weights = np.linalg.solve(x.mT @ x + 1e-12 * np.eye(3), x.mT @ loss[:, None])
        weights = np.maximum(weights, 0)  # no term of a loss is negative
        best = np.square((x @ weights)[..., 0] - loss).sum(1).argmin()
        centre, radius = np.array([alpha[best, 0], beta[best, 0]]), radius / 4
    (e, a, b), (alpha, beta) = weights[best, :, 0].tolist(), centre.tolist()
    return Law(e, float(a * n.min() ** alpha), alpha, float(b * d.min() ** beta), beta)


def describe_fit(n: Floats, d: Floats, loss: Floats) -> Json:
    """Fit all runs but the last and predict that one, with intervals from resampled residuals."""
    law = fit_law(n[:-1], d[:-1], loss[:-1])
    fitted, random = law.loss(n[:-1], d[:-1]), np.random.default_rng(0)
    # A fit's residuals understate the noise, by its five degrees of freedom.
    residuals = (loss[:-1] - fitted) * np.sqrt(len(fitted) / (len(fitted) - len(law)))
    noisy = (fitted + random.choice(residuals, len(fitted)) for _ in range(RESAMPLES))
    laws = [law, *(fit_law(n[:-1], d[:-1], each) for each in noisy)]
    draws = np.array([[*each, each.loss(n[-1], d[-1])] for each in laws])
    rows = zip(draws[0], *np.quantile(draws[1:], [0.025, 0.975], axis=0), strict=True)
    names = [*Law._fields, "predicted"]
    return {
        name: {"value": float(value), "low": float(low), "high": float(high)}
        for name, (value, low, high) in zip(names, rows, strict=True)
    }


def frontier(law: Law, budgets: Floats) -> Json:
    """The least loss that the law allows for each budget of `6 N D` FLOPs."""
    sizes = np.geomspace(1e2, 1e10, 2000)[:, None]
    losses = law.loss(sizes, budgets / (6 * sizes))
    best = sizes[losses.argmin(0), 0]
    return {"flops": budgets.tolist(), "loss": losses.min(0).tolist(), "size": best.tolist()}


def exact_match(correct: NDArray[np.bool_], run: int) -> float:
    """How often the top prediction is right `run` times in a row."""
    return float(sliding_window_view(correct, run).all(1).mean())
