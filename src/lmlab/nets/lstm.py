"""A stack of LSTM layers."""

from typing import Literal

import torch
from torch import Tensor, nn

from lmlab.nets.cache import ForwardState
from lmlab.nets.limits import Layers, Width
from lmlab.nets.network import ArchitectureConfig


class LstmConfig(ArchitectureConfig):
    family: Literal["lstm"]
    within_documents: Literal[False] = False
    layers: Layers = 1
    hidden: Width

    @property
    def hidden_size(self) -> int:
        return self.hidden

    def body(self) -> nn.Module:
        return Lstm(self)

    def rough_parameters(self) -> float:
        return 4 * self.layers * self.hidden * (self.width + self.hidden)

    def cache_numbers(self) -> int:
        return 2 * self.layers * self.hidden


class Lstm(nn.Module):
    def __init__(self, config: LstmConfig) -> None:
        super().__init__()
        self.layers = nn.LSTM(config.width, config.hidden, config.layers, batch_first=True)

    def forward(self, x: Tensor, state: ForwardState, last: int) -> Tensor:
        carried = None
        if state.cache and state.start:
            carried = state.cache.tensors[self].permute(1, 2, 0, 3).contiguous().unbind()
        # In fp32: many CPUs have no bf16 kernel for it, and cuDNN would take fp16 instead.
        with torch.autocast(x.device.type, enabled=False):
            hidden, carried = self.layers(x.float(), carried)
        if state.cache:
            state.cache.tensors[self] = torch.stack(carried).permute(2, 0, 1, 3)  # rows first
        return hidden[:, -last:]
