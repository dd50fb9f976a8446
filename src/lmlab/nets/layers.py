"""Small layers that every family of network uses."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lmlab.nets.kernels import rms_normalise

NORM_EPS = 1e-5
_HAS_MKL = torch.backends.mkl.is_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster of the CPU's two matrix libraries.

    Torch sends fp32 products to MKL, which runs at half speed on AMD processors, and
    convolutions to oneDNN, which does not. A 1x1 convolution is the same product.
    """
    if x.numel() < 1 << 15 or not (_HAS_MKL and x.is_cpu) or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    product = F.conv2d(image, weight[:, :, None, None], bias)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Layer(nn.Module):
    """A module that is cheaper to call. At one token a call, the calls cost more than the sums."""

    def __call__(self, *arguments: Any) -> Any:
        if self._forward_hooks or self._forward_pre_hooks or torch.is_grad_enabled():
            return super().__call__(*arguments)
        return self.forward(*arguments)


class Linear(Layer, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class LayerNorm(Layer, nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return torch.layer_norm(input, self.normalized_shape, self.weight, self.bias, NORM_EPS)


class RmsNorm(Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return rms_normalise(x, NORM_EPS) * self.weight


def as_multiplied(x: Tensor) -> Tensor:
    """`x` in the precision that a matrix product would round it to."""
    device = x.device.type
    return x.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else x


def dropout(x: Tensor, share: float, training: bool) -> Tensor:
    return F.dropout(x, share) if share and training else x


def tail(x: Tensor, count: int, dim: int = 1) -> Tensor:
    """The last `count` positions."""
    return x if x.shape[dim] == count else x.narrow(dim, -count, count)


def delay(x: Tensor, steps: int) -> Tensor:
    """`x` (rows, time, ...) moved later in time, with zeros before its start."""
    return F.pad(x, (0, 0) * (x.dim() - 2) + (steps, 0))[:, : x.shape[1]]


def suffix_hashes(tokens: Tensor, longest: int) -> list[Tensor]:
    """64-bit hashes of the last 1, 2, ... `longest` tokens at each position."""
    hashes = [(tokens + 1) * 1442695040888963407]
    while len(hashes) < longest:
        hashes.append(delay(hashes[-1], 1) * 6364136223846793005 + hashes[0])
    return hashes
