"""Turning time into steps. The steps are what a model records, so its run can be repeated."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Runtime
from lmlab.core.stored import Stored
from lmlab.tokenizers.held_out import HELD_OUT, TrainingTokens
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import Entry
from lmlab.training.fitting import fit
from lmlab.training.plan import Plan, evaluated_steps
from lmlab.training.settings import NetworkConfig

TRIAL_SHARE, LONGEST_TRIAL = 0.06, 20.0  # of the time, and in seconds
FIRST_TRIAL = 4  # steps: one to warm up, one to time, and two that end in an evaluation
EVALUATIONS = 8


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    setup: float
    step: float
    evaluation: float  # of the validation text and the held-out slice
    model: Stored  # as the trial left it


def _open_ended(config: NetworkConfig, data: Dataset) -> NetworkConfig:
    """The time may allow more epochs than the text bears, so keep the best step."""
    train = config.train
    sized = Plan.of(data.train, train, config.net).config  # while `passes` can still shrink it
    return config.with_train(
        batch=sized.batch,
        length=sized.length,
        passes=None,
        keep_best=True,
        hold_out=train.hold_out or HELD_OUT,
        evaluations=train.evaluations or EVALUATIONS,
    )


def _trial(config: NetworkConfig, data: Dataset, runtime: Runtime, parent: Stored | None) -> Pace:
    """Time a short run. It evaluates only a batch or a context's worth of text, twice."""
    train, clock = config.train, {}

    def watch(curve: list[Json]) -> None:
        clock[curve[-1]["step"]] = time.monotonic()

    context = config.net.context
    size = max(train.batch * (train.length or context), context)
    sample = data.valid[: min(size, train.evaluated_tokens) + 1]
    brief = config.with_train(evaluations=2, keep_best=False, patience=None, snapshots=[])
    began = time.monotonic()
    fitted = fit(replace(data, valid=sample), brief, runtime, watch=watch, parent=parent)
    whole = time.monotonic() - began

    evaluated = {point["step"] for point in fitted.record["curve"] if "valid_bits" in point}
    legs = {b: (b - a, clock[b] - clock[a]) for a, b in pairwise(sorted(clock))}
    plain = [leg for end, leg in legs.items() if end not in evaluated]
    step = sum(seconds for _, seconds in plain) / sum(steps for steps, _ in plain)
    last_steps, last_seconds = legs[max(legs)]
    of_sample = max(last_seconds - last_steps * step, 0)
    texts = data.valid, TrainingTokens(data.train, train.hold_out).held_out
    tokens = sum(min(len(text), train.evaluated_tokens) for text in texts)
    setup = max(whole - max(legs) * step - 2 * of_sample, 0)
    return Pace(setup, step, of_sample * tokens / len(sample), fitted.model)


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
    configs = [_open_ended(config, data) for config in entry.candidates]
    wanted = min(TRIAL_SHARE * (deadline - time.monotonic()), LONGEST_TRIAL)
    pace = _trial(configs[0].with_train(steps=FIRST_TRIAL), data, runtime, parent)
    if (steps := int(wanted / pace.step)) > 2 * FIRST_TRIAL:
        pace = _trial(configs[0].with_train(steps=steps), data, runtime, parent)

    end = deadline - afterwards(pace.model)
    runs = entry.seeds + (len(configs) if entry.grid else 0)
    seconds = (end - time.monotonic()) / runs - pace.setup
    most_steps = max(int(seconds / pace.step), 1)
    seconds -= (1 + len(evaluated_steps(configs[0].train, most_steps))) * pace.evaluation
    if seconds < pace.step:
        lacking = math.ceil((pace.step - seconds) * runs)
        raise LabError(f"the time is too short for this model and text, by {lacking} s or more")
    steps = int(seconds / pace.step)
    return replace(entry, candidates=[config.with_train(steps=steps) for config in configs])
