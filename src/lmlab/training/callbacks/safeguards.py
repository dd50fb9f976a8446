"""Checks that catch a run going wrong."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise

from lmlab.core.errors import Failure, LabError
from lmlab.core.params import Json
from lmlab.core.saved import Spike
from lmlab.training.loop import Callback, Loop

RECENT_STEPS = 20


class Diverged(Failure):
    """The run left the finite numbers, or ended far worse than a uniform guess."""


@dataclass
class FirstLoss(Callback):
    """An untrained model should be about as good as a uniform guess, or better if it copies."""

    vocab_size: int
    margin: float | None  # in nats
    copies: bool
    loss: float = math.nan
    saved = ("loss",)

    def after_interval(self, loop: Loop) -> None:
        if len(loop.curve) > 1:
            return
        self.loss, uniform = loop.metrics[0, 0].item(), math.log(self.vocab_size)
        excess = self.loss - uniform if self.copies else abs(self.loss - uniform)
        if self.margin and excess > self.margin:
            raise LabError(
                f"the first loss is {self.loss:.2f} nats, far from ln {self.vocab_size} = "
                f"{uniform:.2f}; check net.embedding_std and net.init, "
                "or set train.first_loss_margin to null"
            )


@dataclass
class Spikes(Callback):
    """Notes each spike of the loss and, so many times, goes back and skips the batches since.

    A hard batch gives one high loss, and damaged weights give more. So a spike is two in a row.
    """

    ratio: float  # of a high loss to the highest recent one
    rollbacks: int
    found: list[Spike] = field(default_factory=list)
    recent: list[float] = field(default_factory=list)  # losses; the last is yet to be judged
    good: Json | None = None  # the latest state from which the next loss was not high
    saved = ("rollbacks", "found", "recent", "good")

    def before_interval(self, loop: Loop) -> None:
        if self.rollbacks:
            state = loop.state_dict()
            del state["callbacks"][type(self).__name__]
            self.before = deepcopy(state)

    def after_interval(self, loop: Loop) -> None:
        new = loop.metrics[:, 0].tolist()
        # Near 0, any wobble is a large ratio.
        limit = self.ratio * max(*self.recent[:-1], 1.0) if self.recent[1:] else math.inf
        if self.rollbacks and (not self.good or new[0] < limit):
            self.good = self.before

        losses = self.recent[-1:] + new
        first_step = loop.step - len(losses) + 1
        for step, (loss, following) in enumerate(pairwise([*losses, 0.0]), first_step):
            if math.isfinite(loss) and (loss < limit or following < limit):
                continue
            self.found.append(Spike(step=step, loss=f"{loss:.3f}", rolled_back=self.rollbacks > 0))
            if self.rollbacks:
                return self._go_back(loop)
            break
        if not all(map(math.isfinite, new)):
            raise Diverged(
                f"the loss is not finite by step {loop.step}; "
                "lower the rates under train.optimizer, or set train.clip"
            )
        self.recent = (self.recent + new)[-1 - RECENT_STEPS :]

    def _go_back(self, loop: Loop) -> None:
        assert self.good
        next_batch = loop.step + loop.skipped
        loop.load_state_dict(deepcopy(self.good))
        loop.skipped = next_batch - loop.step
        self.rollbacks -= 1
        del self.recent[-1:]

    def on_end(self, loop: Loop) -> None:
        if not all(parameter.isfinite().all() for parameter in loop.model.parameters()):
            raise Diverged("the last step left weights that are not finite; lower the rates")
