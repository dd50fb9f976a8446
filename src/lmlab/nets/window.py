"""The window model of Bengio et al. (2003): the last few embeddings through one tanh layer."""

from typing import Literal

import torch
from torch import Tensor, nn

from lmlab.nets.cache import ForwardState
from lmlab.nets.layers import Linear, delay
from lmlab.nets.limits import Count, Width
from lmlab.nets.network import ArchitectureConfig


class WindowConfig(ArchitectureConfig):
    family: Literal["window"]
    within_documents: Literal[False] = False
    window: Count  # tokens read for each prediction
    hidden: Width

    @property
    def hidden_size(self) -> int:
        return self.hidden

    def body(self) -> nn.Module:
        return Window(self)

    def rough_parameters(self) -> float:
        return self.window * self.width * self.hidden

    def cache_numbers(self) -> int:
        return (self.window - 1) * self.width


class Window(nn.Module):
    def __init__(self, config: WindowConfig) -> None:
        super().__init__()
        self.window = config.window
        self.layer = Linear(config.window * config.width, config.hidden)

    def forward(self, x: Tensor, state: ForwardState, last: int) -> Tensor:
        x = state.with_past(self, x, self.window - 1)
        side_by_side = torch.cat([delay(x, back)[:, -last:] for back in range(self.window)], -1)
        return torch.tanh(self.layer(side_by_side))
