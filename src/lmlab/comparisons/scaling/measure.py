"""The law `loss = E + A / N^alpha + B / D^beta`, for N parameters trained on D tokens.

It is fitted to all sides but the last, and tested on that one.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.optimize import least_squares

from lmlab.comparisons.sides import top_predictions
from lmlab.core.protocol import Floats
from lmlab.scoring.metrics import ModelResults

RESAMPLES = 200
EXPONENTS = 0.01, 2.0  # the range that is searched
MATCH_RUNS = (1, 4, 8)  # tokens in a row
MIN_STEPS, MAX_PASSES = 20, 1.05


class Law(NamedTuple):
    E: float
    A: float
    alpha: float
    B: float
    beta: float

    def loss(self, n: Floats | float, d: Floats | float) -> Floats:
        return np.asarray(self.E + self.A / n**self.alpha + self.B / d**self.beta)


CHINCHILLA = Law(1.69, 406.4, 0.34, 410.7, 0.28)  # Hoffmann et al. (2022), in nats


class Estimate(TypedDict):
    value: float
    low: float
    high: float


class Result(TypedDict):
    fit: dict[str, Estimate]  # the law's terms, and the last side's `predicted` loss
    error: float
    searched: list[float]
    frontier: dict[str, list[float]]
    exact_match: dict[str, dict[str, float]]  # by side, then by tokens in a row


def fit_law(n: Floats, d: Floats, loss: Floats) -> Law:
    """Least squares, with sizes in units of the smallest, so that all terms are near 1."""
    n_unit, d_unit = n.min(), d.min()
    low, high = EXPONENTS
    bounds = Law(0, 0, low, 0, low), Law(np.inf, np.inf, high, np.inf, high)
    lowest, highest = float(loss.min()), float(loss.max())
    start = Law(lowest / 2, highest / 4, 0.5, highest / 4, 0.5)

    def errors(terms: Floats) -> Floats:
        return Law(*terms).loss(n / n_unit, d / d_unit) - loss

    e, a, alpha, b, beta = least_squares(errors, start, bounds=bounds).x.tolist()
    return Law(e, float(a * n_unit**alpha), alpha, float(b * d_unit**beta), beta)


def describe_fit(n: Floats, d: Floats, loss: Floats) -> dict[str, Estimate]:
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


def frontier(law: Law, budgets: Floats) -> dict[str, list[float]]:
    """The least loss that the law allows for each budget of `6 N D` FLOPs."""
    sizes = np.geomspace(1e2, 1e10, 2000)[:, None]
    losses = law.loss(sizes, budgets / (6 * sizes))
    best = sizes[losses.argmin(0), 0]
    return {"flops": budgets.tolist(), "loss": losses.min(0).tolist(), "size": best.tolist()}


def exact_match(correct: NDArray[np.bool_], run: int) -> float:
    """How often the top prediction is right `run` times in a row."""
    return float(sliding_window_view(correct, run).all(1).mean())


def _exact_matches(name: str, model: ModelResults) -> dict[str, float]:
    _, correct = top_predictions(name, model)
    return {str(run): exact_match(correct, run) for run in MATCH_RUNS}


def _obstacle(runs: list[ModelResults]) -> str | None:
    if not all("training" in run for run in runs):
        return "every side must be a network"
    if (steps := min(run["training"]["steps"] for run in runs)) < MIN_STEPS:
        return f"the text is so short that a run has only {steps} steps"
    if (passes := max(run["training"]["passes"] for run in runs)) > MAX_PASSES:
        return f"the law is about unseen text, and a run made {passes:.1f} epochs"
    distinct = ({run["size"][key] for run in runs[:-1]} for key in ("parameters", "tokens"))
    if len(runs) < 8 or min(map(len, distinct)) < 3:
        return "it needs eight runs, over three sizes and three token counts"
    return None


def measure(models: dict[str, ModelResults]) -> Result | dict[str, str]:
    runs = list(models.values())
    if obstacle := _obstacle(runs):
        return {"skipped": obstacle}
    points = [(run["size"]["parameters"], run["size"]["tokens"], run["bpc"]) for run in runs]
    n, d, loss = np.array(points).T
    fit = describe_fit(n, d, loss)
    law = Law(*(fit[name]["value"] for name in Law._fields))
    flops = 6 * n * d
    return {
        "fit": fit,
        "error": fit["predicted"]["value"] - float(loss[-1]),
        "searched": list(EXPONENTS),
        "frontier": frontier(law, np.geomspace(flops.min(), flops.max(), 20)),
        "exact_match": {name: _exact_matches(name, model) for name, model in models.items()},
    }
