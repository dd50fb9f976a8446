"""The four ways of telling a transformer where a token is."""

import math

import torch
from torch import Tensor, nn


def frequencies(size: int, base: float) -> Tensor:
    """How far each of `size / 2` pairs turns per position, in radians."""
    return torch.pow(base, -torch.arange(0, size, 2, dtype=torch.float64) / size)


def _angles(context: int, frequency: Tensor) -> Tensor:
    # In fp64, once: in bf16, positions 256 and 257 would be the same number.
    return torch.outer(torch.arange(context, dtype=torch.float64), frequency)


def sinusoids(context: int, width: int) -> Tensor:
    angles = _angles(context, frequencies(width, 10_000))
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width].float()


def alibi_slopes(heads: int) -> Tensor:
    """A geometric series for a power of two; further heads go between its terms."""
    whole = 2 ** int(math.log2(heads))
    places = [*range(2, 2 * whole + 1, 2), *range(1, 2 * (heads - whole), 2)]
    return torch.tensor([2 ** (-4 * place / whole) for place in places])


class Rotary(nn.Module):
    """RoPE. Number j of a head pairs with number j + size / 2, as in Llama."""

    cos: Tensor
    sin: Tensor

    def __init__(self, context: int, size: int, base: float) -> None:
        super().__init__()
        self.context, self.size, self.base = context, size, base
        self.tune(frequencies(size, base))

    def tune(self, frequency: Tensor, gain: float = 1.0) -> None:
        angles = _angles(self.context, frequency)
        cos, sin = (gain * angles.cos()).float(), (gain * angles.sin()).float()
        self.register_buffer("cos", torch.cat([cos, cos], -1), persistent=False)
        self.register_buffer("sin", torch.cat([-sin, sin], -1), persistent=False)

    def forward(self, x: Tensor, start: int) -> Tensor:
        """`x` is (rows, heads, time, size), and its first position is `start`."""
        span = slice(start, start + x.shape[2])
        cos, sin = self.cos[span].to(x.dtype), self.sin[span].to(x.dtype)
        return torch.addcmul(x * cos, x.roll(self.size // 2, -1), sin)
