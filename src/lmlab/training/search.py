"""All the runs of one network: its search, then the chosen setting with each seed.

A setting is chosen on other text than the network will be judged on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lmlab.core.errors import LabError
from lmlab.core.saved import Search, Trial
from lmlab.tokenizers.tokens import HELD_OUT, TrainingTokens, characters_per_token
from lmlab.training import ranks
from lmlab.training.callbacks.safeguards import Diverged
from lmlab.training.entries import Entry, points
from lmlab.training.loop import Callback
from lmlab.training.run import Result, Run, train

# None of the reported runs' seeds, whose luck would otherwise be chosen along with the setting.
# Being the same for all, it also gives equal networks equal choices.
SEED = 1 << 40

type Observers = Callable[[Run, str], Sequence[Callback]]  # for a run and its label


def train_entry(entry: Entry, run: Run, observers: Observers = lambda *_: ()) -> list[Result]:
    """The result of each seed. `run` gives the text, the runtime and the parent of every run."""
    run, search = replace(run, config=entry.candidates[0]), None
    if entry.grid:
        run, search = _search(entry, run, observers)
    results = []
    for seed in range(run.config.train.seed, run.config.train.seed + entry.seeds):
        seeded = run.with_train(seed=seed)
        results.append(train(seeded, observers(seeded, f"seed {seed}")))
        if search:
            results[-1].model.config["search"] = search
    return results


def _search(entry: Entry, run: Run, observers: Observers) -> tuple[Run, Search]:
    """Train each candidate once, and give the one with the lowest loss."""
    trials: list[Trial] = []
    for config, setting in zip(entry.candidates, points(entry.grid), strict=True):
        label = ", ".join(f"{path.rpartition('.')[2]} {value}" for path, value in setting.items())
        trial = _trial(replace(run, config=config))
        trials.append({"setting": setting, "bpc": _bpc(trial, observers(trial, label))})
    finished = [(t["bpc"], index) for index, t in enumerate(trials) if t["bpc"] is not None]
    if not finished:
        raise LabError("every run of the search diverged; try lower rates")
    _, best = min(finished)
    chosen = trials[best]["setting"]
    return replace(run, config=entry.candidates[best]), {
        "grid": entry.grid,
        "judged_on": "the validation text" if run.data.has_test else "a slice of the training text",
        "trials": trials,
        "chosen": chosen,
        "at_edge": [path for path in chosen if _is_at_edge(chosen[path], entry.grid[path])],
    }


def _trial(run: Run) -> Run:
    """Without a test text, a slice of the training text stands in for the validation text."""
    config, data = run.config.train, run.data
    evaluations = config.evaluations if config.chooses_step else 1
    run = run.with_train(seed=SEED, snapshots=[], evaluations=evaluations)
    if data.has_test:
        return run
    share = config.hold_out or HELD_OUT
    held_out = TrainingTokens(data.train, share).held_out
    return replace(run.with_train(hold_out=share), data=replace(data, valid=held_out))


def _bpc(run: Run, observers: Sequence[Callback]) -> float | None:
    try:
        bits = train(run, observers).log["kept"]["valid_bits"]
    except Diverged:
        return None
    characters = characters_per_token(run.data.tokenizer)[run.data.valid].mean()
    return ranks.from_first(float(bits / characters))


def _is_at_edge(value: Any, values: list[Any]) -> bool:
    numbers = all(type(each) in (int, float) for each in values)
    return numbers and value != 0 and value in (min(values), max(values))
