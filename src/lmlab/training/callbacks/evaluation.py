"""The validation curve, and choosing a step on the held-out slice."""

import math
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import nn

from lmlab.core.params import Json
from lmlab.core.protocol import Tokens
from lmlab.core.saved import Point
from lmlab.nets.inference import device_of
from lmlab.training import ranks
from lmlab.training.batches import spread_windows
from lmlab.training.loop import Batch, Callback, Loop, Loss
from lmlab.training.settings import Plan


@dataclass
class Evaluation(Callback):
    model: nn.Module  # the loop's, without what wraps it for several processes
    plan: Plan
    valid: Tokens
    start: Point | None = None  # before any step, under `keep_best`
    best: Point | None = None  # on the held-out slice
    best_weights: Json | None = None
    worse: int = 0  # evaluations since the best
    saved = ("start", "best", "best_weights", "worse")

    def before_interval(self, loop: Loop) -> None:
        if self.plan.config.keep_best and not self.start:
            self.start = {"step": 0}
            self._evaluate(loop, self.start)

    def after_interval(self, loop: Loop) -> None:
        if loop.step in self.plan.evaluations:
            self._evaluate(loop, loop.curve[-1])
            loop.stopped = self.worse == self.plan.config.patience

    def on_end(self, loop: Loop) -> None:
        if self.best_weights:
            self.model.load_state_dict(self.best_weights)

    def _evaluate(self, loop: Loop, point: Point) -> None:
        point["valid_bits"] = self._bits(loop, self.valid)
        if not self.plan.config.chooses_step:
            return
        bits = ranks.from_first(self._bits(loop, self.plan.batches.tokens.held_out))
        point["held_out_bits"] = bits
        self.worse += 1
        if bits < (self.best["held_out_bits"] if self.best else math.inf):
            self.best, self.best_weights, self.worse = point, deepcopy(self.model.state_dict()), 0

    def _bits(self, loop: Loop, text: Tokens) -> float:
        self.model.eval()
        bits = mean_bits(self.model, loop.loss, self.plan, text)
        self.model.train()
        return bits


@torch.no_grad()
def mean_bits(model: nn.Module, loss: Loss, plan: Plan, text: Tokens) -> float:
    """The mean loss of a token, in disjoint windows."""
    windows = spread_windows(text, plan.evaluated_length, plan.config.evaluated_tokens)
    rows, device = max(plan.tokens_a_step // (windows.shape[1] - 1), 1), device_of(model)
    # A running sum: small results kept in a list would pin the heap under each batch's logits.
    total = torch.zeros((), dtype=torch.float64, device=device)
    for batch in Batch(torch.from_numpy(windows).to(device)).split(rows):
        _, metrics = loss(model, batch)
        total += len(batch.tokens) * metrics[0].double()
    return total.item() / len(windows) / math.log(2)
