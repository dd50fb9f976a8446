"""Small layers that every family of network uses."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lmlab.nets.kernels import linear, rms_normalise

NORM_EPS = 1e-5


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class RmsNorm(nn.Module):
    def __init__(self, width: int, eps: float = NORM_EPS) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        return rms_normalise(x, self.eps) * self.weight


def gate_shares(scores: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """The probability left to the network's own softmax, whose score is 0, and that of others."""
    shares = F.pad(scores.masked_fill(~present, -torch.inf), (1, 0)).softmax(-1)
    return shares[..., :1], shares[..., 1:]


def delay(x: Tensor, steps: int) -> Tensor:
    """`x` (rows, time, ...) moved later in time, with zeros before its start."""
    return F.pad(x, (0, 0) * (x.dim() - 2) + (steps, 0))[:, : x.shape[1]]


def suffix_hashes(tokens: Tensor, longest: int) -> list[Tensor]:
    """64-bit hashes of the last 1, 2, ... `longest` tokens at each position."""
    hashes = [(tokens + 1) * 1442695040888963407]
    while len(hashes) < longest:
        hashes.append(delay(hashes[-1], 1) * 6364136223846793005 + hashes[0])
    return hashes
