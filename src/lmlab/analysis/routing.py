"""How tokens are shared among experts."""

import numpy as np

from lmlab.core.files import Json
from lmlab.core.protocol import Tokens


def _entropy(labels: Tokens) -> float:
    p = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(p * np.log2(p)).sum())


def explained(tokens: Tokens, expert: Tokens) -> float:
    """The share of the uncertainty about the expert that knowing the token removes."""
    joint = _entropy(tokens.astype(np.int64) << 32 | expert)
    uncertainty = _entropy(expert)
    return (_entropy(tokens) + uncertainty - joint) / uncertainty if uncertainty else 0.0


def describe_layer(tokens: Tokens, chosen: Tokens, experts: int) -> Json:
    """`chosen` is (tokens, top_k), first choice first."""
    return {
        "load": (np.bincount(chosen.ravel(), minlength=experts) / chosen.size).tolist(),
        "explained": explained(tokens, chosen[:, 0]),
        "by_chance": explained(np.random.default_rng(0).permutation(tokens), chosen[:, 0]),
    }
