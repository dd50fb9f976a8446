"""Layers that mix positions without attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lmlab.nets.cache import ForwardState
from lmlab.nets.kernels import as_multiplied
from lmlab.nets.layers import Linear, delay


def scan(keep: Tensor, add: Tensor) -> Tensor:
    """`h[t] = keep[t] * h[t - 1] + add[t]` for all t at once, in log2(time) halvings.

    Two steps in a row are one step of the same form, so solve the odd positions first.
    """
    time = add.shape[1]
    if time == 1:
        return add
    pairs = (F.pad(x, (0, 0, 0, time % 2)).unflatten(1, (-1, 2)).unbind(2) for x in (keep, add))
    (keep_even, keep_odd), (add_even, add_odd) = pairs
    odd = scan(keep_odd * keep_even, torch.addcmul(add_odd, keep_odd, add_even))
    even = torch.addcmul(add_even, keep_even, delay(odd, 1))
    return torch.stack([even, odd], 2).flatten(1, 2)[:, :time]


class Recurrence(nn.Module):
    """A gated linear recurrence. Its whole cache is one vector, however long the text."""

    def __init__(self, width: int, bias: bool) -> None:
        super().__init__()
        self.input = Linear(width, 3 * width, bias)
        self.output = Linear(width, width, bias)
        self.memory = nn.Parameter(torch.linspace(-2, 4, width))  # from 1 position to about 50

    def forward(self, x: Tensor, state: ForwardState) -> Tensor:
        value, forget, gate = state.unpack(self.input(x)).chunk(3, -1)
        keep = torch.sigmoid(forget + self.memory)
        add = (1 - keep) * value
        if state.age is not None:
            keep = keep * (state.age[:, state.start :, None] > 0)
        if state.cache and state.start:
            add[:, 0] += keep[:, 0] * state.cache.tensors[self]
        hidden = scan(keep, add)
        if state.cache:
            state.cache.tensors[self] = hidden[:, -1].clone()
        return self.output(state.pack(hidden * F.silu(gate)))


class ShortConvolution(nn.Module):
    """Each channel becomes a learned blend of its last few positions."""

    def __init__(self, width: int, taps: int) -> None:
        super().__init__()
        self.taps = taps
        self.weight = nn.Parameter(torch.zeros(taps * width))  # offsets from the identity

    def forward(self, x: Tensor, state: ForwardState) -> Tensor:
        x = as_multiplied(x)
        now, *earlier = self.weight.to(x.dtype).chunk(self.taps)
        known, y = state.with_past(self, x, self.taps - 1), x * (1 + now)
        for back, weight in enumerate(earlier, 1):
            y = torch.addcmul(y, delay(known, back)[:, -x.shape[1] :], weight)
        return y
