"""Copies of the weights: their moving average, and snapshots."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lmlab.training.loop import Callback, Loop


@dataclass
class Averaging(Callback):
    """Ends on an exponential moving average, which cancels the noise of small batches."""

    horizon: float  # in steps
    saved = ("means",)

    def on_start(self, loop: Loop) -> None:
        self.parameters: list[Tensor] = list(loop.model.parameters())
        self.means = [parameter.detach().clone() for parameter in self.parameters]
        self.average = get_ema_multi_avg_fn(max(1 - 1 / self.horizon, 0))

    def before_interval(self, loop: Loop) -> None:
        self.means = [mean.to(self.parameters[0].device) for mean in self.means]  # as resumed

    def after_step(self, loop: Loop) -> None:
        self.average(self.means, self.parameters, None)
        if loop.step == loop.stops[-1]:
            with torch.no_grad():
                torch.foreach.copy_(self.parameters, self.means)


@dataclass
class Snapshots(Callback):
    steps: set[int]
    weights: Callable[[], dict[str, Tensor]]
    taken: dict[int, dict[str, Tensor]] = field(default_factory=dict)  # by step
    saved = ("taken",)

    def after_interval(self, loop: Loop) -> None:
        if loop.step in self.steps:
            self.taken[loop.step] = {name: each.clone() for name, each in self.weights().items()}
