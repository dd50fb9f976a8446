"""Turning time into steps. The steps are what a model records, so its run can be repeated."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from lmlab.core.errors import LabError
from lmlab.core.saved import SavedModel
from lmlab.tokenizers.tokens import HELD_OUT
from lmlab.training.entries import Entry
from lmlab.training.loop import Callback, Loop
from lmlab.training.run import Run
from lmlab.training.settings import Plan
from lmlab.training.train import train

TRIAL_SHARE, MAX_TRIAL = 0.06, 20.0  # of the time, and in seconds
FIRST_TRIAL = 4  # steps: one to warm up, and three to time
EVALUATIONS = 8


class Clock(Callback):
    """Gives the seconds of a step and of the latest evaluation, once the first is warmed up."""

    def before_interval(self, loop: Loop) -> None:
        self.before = time.monotonic() - loop.seconds

    def after_interval(self, loop: Loop) -> None:
        if len(loop.curve) == 1:
            self.first_steps, self.first_seconds = loop.step, loop.seconds
        else:
            self.step = (loop.seconds - self.first_seconds) / (loop.step - self.first_steps)
            self.evaluation = time.monotonic() - loop.seconds - self.before


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    setup: float
    step: float
    evaluation: float  # of the validation text and the held-out slice
    model: SavedModel  # as the trial left it


def _plan(run: Run) -> Plan:
    return Plan(run.data, run.config.train, run.config.net)


def _open_ended(run: Run) -> Run:
    """The time may allow more epochs than the text bears, so keep the best step."""
    config = run.config.train
    # The batch is the recipe's for this text, so it shrinks while there are `passes` to go by.
    shrunk = config.shrunk(len(_plan(run).batches.tokens), run.config.net)
    return run.with_train(
        batch=shrunk.batch,
        length=shrunk.length,
        optimizer=shrunk.optimizer,
        passes=None,
        keep_best=True,
        hold_out=config.hold_out or HELD_OUT,
        evaluations=config.evaluations or EVALUATIONS,
    )


def _pace(run: Run, steps: int) -> Pace:
    """Time a short run. It evaluates only a batch or a context's worth of text, twice."""
    trial = run.with_train(steps=steps, evaluations=2, keep_best=False, patience=None, snapshots=[])
    plan, limit = _plan(trial), run.config.train.evaluated_tokens
    sample = run.data.valid[: min(max(plan.tokens_a_step, run.config.net.context), limit) + 1]
    began, clock = time.monotonic(), Clock()
    result = train(replace(trial, data=replace(run.data, valid=sample)), [clock])
    setup = time.monotonic() - began - steps * clock.step - 2 * clock.evaluation
    model = replace(result.model, idea=run.idea)
    evaluated = min(len(run.data.valid), limit) + min(len(plan.batches.tokens.held_out), limit)
    return Pace(max(setup, 0), clock.step, clock.evaluation * evaluated / len(sample), model)


def steps_in_time(
    entry: Entry, run: Run, deadline: float, afterwards: Callable[[SavedModel], float]
) -> int:
    """The steps of each of the entry's runs, if all are to end by `deadline`, a monotonic time.

    `afterwards` gives the seconds that such a model takes once it is trained.
    """
    if run.defines("train"):
        raise LabError("an idea's own loop takes the time that it takes, so it has no minutes")
    runs = [_open_ended(replace(run, config=config)) for config in entry.candidates]
    wanted = min(TRIAL_SHARE * (deadline - time.monotonic()), MAX_TRIAL)
    pace = _pace(runs[0], FIRST_TRIAL)
    if (steps := int(wanted / pace.step)) > 2 * FIRST_TRIAL:
        pace = _pace(runs[0], steps)

    end = deadline - afterwards(pace.model)
    count = entry.seeds + (len(runs) if entry.grid else 0)
    seconds = (end - time.monotonic()) / count - pace.setup
    longest = runs[0].with_train(steps=max(int(seconds / pace.step), 1))
    seconds -= (1 + len(_plan(longest).evaluations)) * pace.evaluation
    if seconds < pace.step:
        lacking = math.ceil((pace.step - seconds) * count)
        raise LabError(f"the time is too short for this model and text, by {lacking} s or more")
    return int(seconds / pace.step)


def with_steps(entry: Entry, run: Run, steps: int) -> Entry:
    runs = [_open_ended(replace(run, config=config)) for config in entry.candidates]
    candidates = [each.config.with_train(steps=steps) for each in runs]
    return replace(entry, candidates=candidates, extensions=0)  # there is no time for more
