"""The attention head that copies a needle, and where it looks in a longer window."""

from typing import TypedDict

import numpy as np
import torch

from lmlab.core.protocol import Floats
from lmlab.models.network import NetworkModel
from lmlab.nets.transformer.maps import attention_maps
from lmlab.scoring.needles import Pair

FAINTEST = 0.03  # the least weight that is kept for the figure


class AttentionMap(TypedDict):
    """From each token of a needle's recurrence to the window before it."""

    length: int
    needle: int  # tokens; it is planted at the window's start
    on_target: float  # the mean weight on the token to be copied, over many needles
    queries: list[int]  # these three give the weights for the first of them
    keys: list[int]
    weights: list[float]


def _weights(model: NetworkModel, pair: Pair) -> Floats:
    """(layers, heads, queries, keys). The needle's last token has nothing left to copy."""
    tokens = torch.from_numpy(pair.passages[:1, :-1]).to(model.device)
    return torch.cat(attention_maps(model.net, tokens, int(pair.sizes[0]) - 1)).cpu().numpy()


def _on_target(model: NetworkModel, farthest: list[Pair]) -> Floats:
    """(layers, heads). To copy, token i of the recurrence must attend to token i + 1."""
    diagonals = [np.diagonal(_weights(model, pair), 1, 2, 3) for pair in farthest]
    return np.concatenate(diagonals, -1).mean(-1)


def copying_head(model: NetworkModel, farthest: list[Pair]) -> tuple[int, int]:
    """Its attention layer, and its number there."""
    weights = _on_target(model, farthest)
    return divmod(int(weights.argmax()), weights.shape[1])


def attention_of(model: NetworkModel, farthest: list[Pair], head: tuple[int, int]) -> AttentionMap:
    weights = _weights(model, farthest[0])[head]
    queries, keys = np.nonzero(weights >= FAINTEST)
    return {
        "length": weights.shape[1] + 1,
        "needle": len(weights) + 1,
        "on_target": float(_on_target(model, farthest)[head]),
        "queries": queries.tolist(),
        "keys": keys.tolist(),
        "weights": weights[queries, keys].astype(float).round(2).tolist(),
    }
