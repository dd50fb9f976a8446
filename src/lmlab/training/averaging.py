"""An exponential moving average of the weights, which cancels the noise of small batches."""

import torch
from torch import Tensor


class MovingAverage:
    def __init__(self, parameters: list[Tensor], horizon: float) -> None:
        """`horizon` is in steps."""
        self.parameters, self.rate = parameters, min(1 / horizon, 1.0)
        self.state = [parameter.detach().clone() for parameter in parameters]

    @torch.no_grad()
    def update(self) -> None:
        for mean, parameter in zip(self.state, self.parameters, strict=True):
            mean.lerp_(parameter, self.rate)

    @torch.no_grad()
    def replace_weights(self) -> None:
        for mean, parameter in zip(self.state, self.parameters, strict=True):
            parameter.copy_(mean)
