"""What dropout, counts, experts and several processes each need of training."""

import time
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch

from lmlab.core.protocol import Tokens
from lmlab.nets.counts.layer import Counts
from lmlab.training import ranks
from lmlab.training.loop import Callback, Loop
from lmlab.training.settings import Plan


@dataclass
class Reseeding(Callback):
    """Dropout is seeded anew for each batch, so that going back needs no generator's state."""

    seed: int
    device: torch.device

    def before_step(self, loop: Loop) -> None:
        generator = torch.default_generator
        if self.device.type == "cuda":
            generator = torch.cuda.default_generators[self.device.index]
        seeds = np.random.SeedSequence([self.seed, loop.step + loop.skipped, ranks.rank()])
        generator.manual_seed(seeds.generate_state(1).item())


@dataclass
class Counting(Callback):
    counts: Counts
    plan: Plan
    text: Tokens  # for training, with the held-out slice

    def on_start(self, loop: Loop) -> None:
        began, tokens = time.perf_counter(), self.plan.batches.tokens
        self.counts.learn(tokens.joined(), source=self.text)
        self.counts.prepare_training(len(tokens))
        loop.seconds += time.perf_counter() - began

    def on_end(self, loop: Loop) -> None:
        if self.plan.config.keep_best and not self.plan.config.max_tokens:
            self.counts.learn(self.text, source=self.text)  # the slice has served its purpose


@dataclass
class ExpertLoad(Callback):
    """For each point of the curve, the mean of the metrics that follow the loss."""

    history: list[list[float]] = field(default_factory=list)
    saved = ("history",)

    def after_interval(self, loop: Loop) -> None:
        self.history.append(loop.metrics.mean(0)[1:].tolist())


class WarmUp(Callback):
    """Processes sum their first gradients in another order, which a resumed run must not."""

    def on_start(self, loop: Loop) -> None:
        state = deepcopy(loop.state_dict())
        loop.update(loop.batches(0))
        loop.load_state_dict(state)
