"""A stack of LSTM layers."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from lmlab.nets.cache import ForwardState
from lmlab.nets.network import ArchitectureConfig


class LstmConfig(ArchitectureConfig):
    family: Literal["lstm"]
    within_documents: Literal[False] = False
    layers: PositiveInt = 1
    hidden: PositiveInt

    @property
    def hidden_size(self) -> int:
        return self.hidden

    def body(self) -> nn.Module:
        return Lstm(self)

    def cache_numbers(self) -> int:
        return 2 * self.layers * self.hidden


class Lstm(nn.Module):
    def __init__(self, config: LstmConfig) -> None:
        super().__init__()
        self.layers = nn.LSTM(config.width, config.hidden, config.layers, batch_first=True)

    def forward(self, x: Tensor, run: ForwardState, last: int) -> Tensor:
        state = None
        if run.cache and run.start:
            state = run.cache.tensors[self].permute(1, 2, 0, 3).contiguous().unbind()
        hidden, state = self.layers(x, state)
        if run.cache:
            run.cache.tensors[self] = torch.stack(state).permute(2, 0, 1, 3)  # rows first
        return hidden[:, -last:]
