"""All the runs of one network: its search, then the chosen setting with each seed."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from lmlab.core.files import Json
from lmlab.core.params import Runtime
from lmlab.core.stored import Stored
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import Entry
from lmlab.training.fitting import Fitted, fit
from lmlab.training.resume import Checkpoint
from lmlab.training.search import search
from lmlab.training.settings import NetworkConfig


def fit_seeds(
    name: str,
    entry: Entry,
    data: Dataset,
    runtime: Runtime,
    watch: Callable[[list[Json]], None] | None = None,
    parent: Stored | None = None,
    resumable: bool = True,
) -> Iterator[Fitted]:
    def run(data: Dataset, config: NetworkConfig, label: str, more: bool = True) -> Fitted:
        checkpoint = Checkpoint(f"train@{name}", config, runtime, data, more) if resumable else None
        return fit(data, config, runtime, checkpoint, f"{name}, {label}", watch, parent)

    config, about = entry.candidates[0], {}
    if entry.grid:
        config, about["search"] = search(entry, data, run)
    seeds = range(config.train.seed, config.train.seed + entry.seeds)
    for seed in seeds:
        fitted = run(data, config.with_train(seed=seed), f"seed {seed}", more=seed != seeds[-1])
        yield replace(fitted, model=replace(fitted.model, config=fitted.model.config | about))
