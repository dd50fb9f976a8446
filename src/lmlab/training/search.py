"""Choosing a network's settings on other text than it will be judged on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.tokenizers.held_out import HELD_OUT, TrainingTokens
from lmlab.tokenizers.tokens import Dataset, characters_per_token
from lmlab.training import ranks
from lmlab.training.entries import Entry, points
from lmlab.training.fitting import Fitted
from lmlab.training.safeguards import Diverged
from lmlab.training.settings import NetworkConfig

# None of the reported runs' seeds, whose luck would otherwise be chosen along with the setting.
# Being the same for all, it also gives equal networks equal choices.
SEED = 1 << 40

Fit = Callable[[Dataset, NetworkConfig, str], Fitted]  # the last argument labels the run


class Trial(TypedDict):
    setting: Json
    bpc: float | None  # None if the run diverged


class Search(TypedDict):
    grid: dict[str, list[Any]]
    judged_on: str
    trials: list[Trial]
    chosen: Json
    at_edge: list[str]  # the keys whose best value may lie beyond the grid


def _trial(data: Dataset, config: NetworkConfig, fit: Fit, label: str) -> float | None:
    train = config.train
    changes = {
        "seed": SEED,
        "snapshots": [],
        "evaluations": train.evaluations if train.chooses_step else 1,
    }
    if not data.has_test:
        changes["hold_out"] = share = train.hold_out or HELD_OUT
        data = replace(data, valid=TrainingTokens(data.train, share).held_out)
    try:
        record = fit(data, config.with_train(**changes), label).record
    except Diverged:
        return None
    characters = characters_per_token(data.tokenizer)[data.valid].mean()
    return ranks.from_first(float(record["kept"]["valid_bits"] / characters))


def _is_at_edge(value: Any, values: list[Any]) -> bool:
    numbers = all(type(each) in (int, float) for each in values)
    return numbers and value != 0 and value in (min(values), max(values))


def search(entry: Entry, data: Dataset, fit: Fit) -> tuple[NetworkConfig, Search]:
    """Train each candidate once, and give the one with the lowest loss."""
    trials: list[Trial] = []
    for config, setting in zip(entry.candidates, points(entry.grid), strict=True):
        label = ", ".join(f"{path.rpartition('.')[2]} {value}" for path, value in setting.items())
        trials.append({"setting": setting, "bpc": _trial(data, config, fit, label)})
    finished = [(t["bpc"], index) for index, t in enumerate(trials) if t["bpc"] is not None]
    if not finished:
        raise LabError("every run of the search diverged; try lower rates")
    _, best = min(finished)
    chosen = trials[best]["setting"]
    return entry.candidates[best], {
        "grid": entry.grid,
        "judged_on": "the validation text" if data.has_test else "a slice of the training text",
        "trials": trials,
        "chosen": chosen,
        "at_edge": [path for path in chosen if _is_at_edge(chosen[path], entry.grid[path])],
    }
