"""Turning time into steps. The steps are what a model records, so its run can be repeated."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from lmlab.core.errors import LabError
from lmlab.core.params import Runtime
from lmlab.core.stored import Stored
from lmlab.tokenizers.held_out import TrainingTokens
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import Entry
from lmlab.training.fitting import fit
from lmlab.training.loop import evaluated_steps
from lmlab.training.settings import NetworkConfig

TRIAL_SHARE, LONGEST_TRIAL = 0.06, 20.0  # of the time, and in seconds
EVALUATION_COST = 1 / 3  # of training on as many tokens, which also takes a backward pass
HOLD_OUT, EVALUATIONS = 0.05, 8


def _open_ended(config: NetworkConfig) -> NetworkConfig:
    """The time may allow more epochs than the text bears, so keep the best step."""
    train = config.train
    return config.with_train(
        passes=None,
        keep_best=True,
        hold_out=train.hold_out or HOLD_OUT,
        evaluations=train.evaluations or EVALUATIONS,
    )


def _evaluation_steps(config: NetworkConfig, data: Dataset, steps: int) -> float:
    """A run's evaluations, as the number of steps that take as long."""
    train = config.train
    texts = data.valid, TrainingTokens(data.train, train.hold_out).held_out
    tokens = sum(min(len(text), train.evaluated_tokens) for text in texts)
    count = 1 + len(evaluated_steps(train, steps))
    window = min(train.length or config.net.context, len(data.train))
    return EVALUATION_COST * count * tokens / (train.batch * window)


def for_time(
    entry: Entry,
    data: Dataset,
    runtime: Runtime,
    parent: Stored | None,
    deadline: float,
    afterwards: Callable[[Stored], float],
) -> Entry:
    """The entry with as many steps as end by `deadline`, on the monotonic clock.

    `afterwards` gives the seconds that such a model takes once it is trained.
    """
    configs = [_open_ended(config) for config in entry.candidates]
    plain = configs[0].with_train(evaluations=0, keep_best=False, patience=None, snapshots=[])
    wanted = min(TRIAL_SHARE * (deadline - time.monotonic()), LONGEST_TRIAL)
    steps = 1
    while True:  # the first trial is slow, as libraries set themselves up, so it never counts
        began = time.monotonic()
        trial = fit(data, plain.with_train(steps=steps), runtime, parent=parent)
        if steps > 1 and trial.seconds >= wanted / 2:
            break
        steps = max(math.ceil(steps * wanted / trial.seconds), 2)
    setup, pace = time.monotonic() - began - trial.seconds, trial.seconds / steps
    end = deadline - afterwards(trial.model)
    runs = entry.seeds + (len(configs) if entry.grid else 0)
    room = ((end - time.monotonic()) / runs - setup) / pace
    needed = _evaluation_steps(configs[0], data, max(int(room), 1))
    if (steps := int(room - needed)) < 1:
        lacking = math.ceil((1 + needed - room) * pace * runs)
        raise LabError(f"the time is too short for this model and text, by {lacking} s or more")
    return replace(entry, candidates=[config.with_train(steps=steps) for config in configs])
