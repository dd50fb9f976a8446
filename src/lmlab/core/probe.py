"""A few made-up tokens with a model's log-probabilities, to tell whether code still computes it."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from lmlab.core.protocol import Floats, Tokens

ROWS, LENGTH = 4, 32
# Of the mean error, in nats. Another processor moves it by about 1e-6, unless that rounding
# sends a token to another expert.
TOLERANCE = 0.01

type Predict = Callable[[Tokens], Floats]  # from (rows, time) to (rows, time, vocabulary)


class Probe(TypedDict):
    tokens: list[list[int]]
    log_probs: list[list[float]]  # of each token but the first


def _log_probs(predict: Predict, tokens: Tokens) -> Floats:
    return np.take_along_axis(predict(tokens[:, :-1]), tokens[:, 1:, None], -1)[..., 0]


def make_probe(predict: Predict, vocab_size: int, context: int | None) -> Probe:
    shape = ROWS, min(LENGTH, context or LENGTH) + 1
    tokens = np.random.default_rng(0).integers(vocab_size, size=shape)
    tokens[:, 2 * shape[1] // 3 :] = tokens[:, : shape[1] - 2 * shape[1] // 3]  # something to copy
    log_probs = _log_probs(predict, tokens).astype(float).round(4)
    return {"tokens": tokens.tolist(), "log_probs": log_probs.tolist()}


def mismatch(probe: Probe, predict: Predict) -> float | None:
    """The mean error, if it is more than rounding explains."""
    found = _log_probs(predict, np.array(probe["tokens"]))
    error = float(np.abs(found - np.array(probe["log_probs"])).mean())
    return None if error <= TOLERANCE else error
