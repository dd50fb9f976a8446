"""The one training loop, for any module and any optimizer. All else attaches to it as callbacks.

It runs in intervals of a few steps and reads the losses only between them, so a GPU never waits.
A step depends on the state and on its batch's number alone, so a run can go back, or resume.
"""

import math
import time
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from lmlab.core.params import Json
from lmlab.core.saved import Point
from lmlab.training import ranks


class Batch(NamedTuple):
    tokens: Tensor  # (rows, length + 1): the inputs, and one more so that they hold the targets
    starts: Tensor | None = None  # (rows,) where in the training text each window begins

    def split(self, rows: int) -> list[Batch]:
        starts = () if self.starts is None else self.starts.split(rows)
        return [Batch(*part) for part in zip_longest(self.tokens.split(rows), starts)]


# Gives what to minimise, and a row of metrics that begins with the loss in nats.
type Loss = Callable[[nn.Module, Batch], tuple[Tensor, Tensor]]


def cross_entropy(model: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
    """For a module from tokens (rows, time) to logits (rows, time, vocabulary)."""
    loss = F.cross_entropy(model(batch.tokens[:, :-1]).mT, batch.tokens[:, 1:])
    return loss, loss[None]


class Callback:
    saved: ClassVar[tuple[str, ...]] = ()  # the attributes that belong to the loop's state

    def on_start(self, loop: Loop) -> None: ...
    def before_interval(self, loop: Loop) -> None: ...
    def before_step(self, loop: Loop) -> None: ...
    def after_step(self, loop: Loop) -> None: ...
    def after_interval(self, loop: Loop) -> None: ...
    def on_end(self, loop: Loop) -> None: ...


@dataclass
class Loop:
    model: nn.Module
    optimizer: Optimizer
    batches: Callable[[int], Batch]  # by their number
    stops: list[int]  # the steps at which an interval ends, in order
    callbacks: Sequence[Callback] = ()
    loss: Loss = cross_entropy
    clip: float | None = None  # the largest norm of the gradient
    rows_at_once: int | None = None  # the gradient of a larger batch is accumulated

    step: int = 0
    skipped: int = 0  # batches that were passed over
    stopped: bool = False  # before the last step
    curve: list[Point] = field(default_factory=list)
    metrics: Tensor = field(init=False)  # (steps, metrics) of the latest interval
    seconds: float = 0.0  # spent in steps

    def run(self) -> None:
        self.model.train()
        self._call("on_start")
        while self.step < self.stops[-1] and not self.stopped:
            self._call("before_interval")
            stop = self.stops[bisect(self.stops, self.step)]
            began, metrics = time.perf_counter(), []
            while self.step < stop:
                self._call("before_step")
                metrics.append(self.update(self.batches(self.step + self.skipped)))
                self.step += 1
                self._call("after_step")
            self.metrics = ranks.mean(torch.stack(metrics)).cpu()
            self.seconds += time.perf_counter() - began
            bits = self.metrics[:, 0].mean().item() / math.log(2)
            self.curve.append({"step": stop, "train_bits": bits})
            for callback in self.callbacks:
                if self.step == stop:  # unless an earlier one has gone back
                    callback.after_interval(self)
        self._call("on_end")

    def update(self, batch: Batch) -> Tensor:
        """Take one step of the optimizer, and give the batch's metrics."""
        rows, metrics = len(batch.tokens), []
        for part in batch.split(self.rows_at_once or rows):
            objective, part_metrics = self.loss(self.model, part)
            share = len(part.tokens) / rows
            (share * objective).backward()
            metrics.append(share * part_metrics.detach())
        if self.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack(metrics).sum(0)

    def _call(self, hook: str) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(self)

    def state_dict(self) -> Json:
        """As in torch, it holds the state itself, and no copy."""
        state = {name: getattr(self, name) for name in ("step", "skipped", "stopped", "curve")}
        callbacks = {
            type(callback).__name__: {name: getattr(callback, name) for name in callback.saved}
            for callback in self.callbacks
        }
        model, optimizer = self.model.state_dict(), self.optimizer.state_dict()
        return {"loop": state, "callbacks": callbacks, "model": model, "optimizer": optimizer}

    def load_state_dict(self, state: Json) -> None:
        vars(self).update(state["loop"])
        for callback in self.callbacks:
            vars(callback).update(state["callbacks"].get(type(callback).__name__, {}))
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
