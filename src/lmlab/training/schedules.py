"""How the learning rate moves over a run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from lmlab.core.errors import Failure
from lmlab.core.params import Config, Share
from lmlab.training.loop import Callback, Loop


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class ScheduleConfig(Config):
    kind: Literal["constant", "cosine", "wsd", "one-cycle"] = "constant"
    warmup: Share = 0.0  # of the run
    decay: Annotated[float, Field(gt=0, le=1)] = 0.7  # of the run, for warmup-stable-decay
    floor: Share = 0.0  # where `cosine` and `wsd` end, as a share of the peak

    def at(self, step: int, steps: int) -> tuple[float, float | None]:
        """The rate as a share of its peak, and Adam's first beta if the schedule sets it."""
        rise = self.warmup * steps
        if self.kind == "one-cycle":  # torch's OneCycleLR, which also cycles the momentum
            if step < rise - 1:
                progress = step / (rise - 1)
                return _cosine(1 / 25, 1, progress), _cosine(0.95, 0.85, progress)
            progress = (step - rise + 1) / (steps - rise)
            return _cosine(1, 1 / 25e4, progress), _cosine(0.85, 0.95, progress)
        rising = (step + 1) / rise if step + 1 < rise else 1.0
        if self.kind == "cosine":
            return rising * _cosine(1, self.floor, max(step - rise, 0) / (steps - rise)), None
        if self.kind == "wsd":
            falling = (steps - step) / (self.decay * steps)
            return min(rising, self.floor + (1 - self.floor) * falling), None
        return rising, None


@dataclass
class Scheduler(Callback):
    config: ScheduleConfig
    own: Callable[[float], float] | None = None  # an idea's, from the progress to the share

    def before_step(self, loop: Loop) -> None:
        share, beta1 = self.config.at(loop.step, loop.stops[-1])
        if self.own:
            share, beta1 = float(self.own(loop.step / loop.stops[-1])), None
            if not 0 <= share < math.inf:
                raise Failure(f"schedule gave {share} at step {loop.step}; it must be 0 or more")
        for group in loop.optimizer.param_groups:
            group["lr"] = share * group.setdefault("initial_lr", group["lr"])
            if beta1 and "betas" in group:
                group["betas"] = beta1, group["betas"][1]
