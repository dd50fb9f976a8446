"""What dropout, counts, experts and several processes each need of training."""

import time
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch

from lmlab.core.protocol import Tokens
from lmlab.nets.counts.layer import Counts
from lmlab.tokenizers.tokens import TrainingTokens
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
        began, plan = time.perf_counter(), self.plan
        self.counts.learn(plan.batches.tokens.joined(), source=self.text)
        self.inherited = self.counts.text[: -len(plan.batches.tokens)]  # from a parent
        # Each rollback skips at most a whole run's batches.
        self.counts.prepare_training(plan.batches.visited(plan.steps * (1 + plan.config.rollbacks)))
        loop.seconds += time.perf_counter() - began

    def on_end(self, loop: Loop) -> None:
        counts, config = self.counts, self.plan.config
        if config.keep_best and not config.max_tokens:  # the slice has served its purpose
            counts.set_extra_state(self.inherited)
            whole = TrainingTokens(self.text, 0, drawn=counts.config.max_tokens)
            counts.learn(whole.joined(), source=self.text)
        counts.finish_training()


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
