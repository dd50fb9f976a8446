"""Checks that catch a run going wrong."""

import math
from dataclasses import dataclass, field

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.training.settings import TrainConfig


class Diverged(LabError):
    """The run left the finite numbers."""


def check_first_loss(loss: float, vocab_size: int, margin: float, copies: bool) -> None:
    """An untrained model should be about as good as a uniform guess, or better if it copies."""
    excess = loss - math.log(vocab_size)
    if excess > margin or (excess < -margin and not copies):
        raise LabError(
            f"the first loss is {loss:.2f} nats, far from ln {vocab_size} = "
            f"{math.log(vocab_size):.2f}; check net.embedding_std and net.init, "
            "or set train.first_loss_margin to null"
        )


@dataclass
class Progress:
    """Where a run stands, and its record so far."""

    step: int = 0
    good_step: int = 0  # the last start of a leg from which the next loss was calm
    skipped: int = 0  # batches passed over after spikes
    first_loss: float = math.nan
    highest: float = math.inf  # loss in the last good leg
    best_loss: float = math.inf  # on the held-out slice
    best_step: int = 0
    start: Json = field(default_factory=dict)  # the losses before any step, under `keep_best`
    curve: list[Json] = field(default_factory=list)
    expert_load: list[list[float]] = field(default_factory=list)  # for each point of the curve
    spikes: list[Json] = field(default_factory=list)

    def is_calm(self, loss: float, config: TrainConfig) -> bool:
        # Near 0, any wobble is a large ratio.
        return math.isfinite(loss) and loss <= config.spike * max(self.highest, 1.0)

    def accept(self, losses: list[float], config: TrainConfig) -> bool:
        """Keep a leg with these losses, or go back to `good_step` and skip the batches since."""
        if bad := [index for index, loss in enumerate(losses) if not self.is_calm(loss, config)]:
            undo = sum(spike["rolled_back"] for spike in self.spikes) < config.rollbacks
            spike = {"step": self.step + bad[0] + 1, "loss": f"{losses[bad[0]]:.3f}"}
            self.spikes.append(spike | {"rolled_back": undo})
            if undo:
                self.skipped += self.step + len(losses) - self.good_step
                self.step = self.good_step
                self.curve = [point for point in self.curve if point["step"] <= self.step]
                del self.expert_load[len(self.curve) :]
                return False
        if not all(map(math.isfinite, losses)):
            raise Diverged(
                f"the loss is not finite by step {self.step + len(losses)}; "
                "lower the rates under train.optimizer, or set train.clip"
            )
        self.highest = max(losses)
        self.step += len(losses)
        return True

    def improved(self, held_out_loss: float) -> bool:
        if better := held_out_loss < self.best_loss:
            self.best_loss, self.best_step = held_out_loss, self.step
        return better

    @property
    def kept(self) -> Json:
        """The losses of the step that the run ends with."""
        step = self.best_step if math.isfinite(self.best_loss) else self.step
        return next(point for point in [*self.curve, self.start] if point["step"] == step)

    def stale(self) -> int:
        """Evaluations since the best one."""
        return sum("valid_bits" in point for point in self.curve if point["step"] > self.best_step)
