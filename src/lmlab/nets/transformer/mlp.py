"""The dense feed-forward layer."""

from typing import Literal

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from lmlab.core.params import Config, Share
from lmlab.nets.cache import ForwardState
from lmlab.nets.kernels import squared_relu
from lmlab.nets.layers import Linear


class MlpConfig(Config):
    activation: Literal["gelu", "gelu-tanh", "swiglu", "relu2"] = "gelu"
    ratio: float = Field(default=4.0, gt=0, le=1024)  # hidden units in use, per unit of width
    dropout: Share = 0.0  # of the hidden units

    @property
    def inputs_per_unit(self) -> int:
        return 2 if self.activation == "swiglu" else 1

    def activate(self, x: Tensor, training: bool) -> Tensor:
        if self.activation == "swiglu":
            gate, value = x.chunk(2, -1)
            x = F.silu(gate) * value
        elif self.activation == "relu2":
            x = squared_relu(x)
        else:
            x = F.gelu(x, approximate="tanh" if self.activation == "gelu-tanh" else "none")
        return F.dropout(x, self.dropout, training)


class Mlp(nn.Module):
    def __init__(self, config: MlpConfig, width: int, hidden: int, bias: bool) -> None:
        super().__init__()
        self.config = config
        self.input = Linear(width, hidden * config.inputs_per_unit, bias)
        self.output = Linear(hidden, width, bias)

    def forward(self, x: Tensor, state: ForwardState | None = None) -> Tensor:
        return self.output(self.config.activate(self.input(x), self.training))
