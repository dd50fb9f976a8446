"""Training the runs of many networks side by side. Their stages then find them in the cache."""

import json
from contextlib import suppress

from lmlab.core.errors import Failure
from lmlab.core.params import Params
from lmlab.experiments.experiment import Trainable
from lmlab.lab.runs.runner import Runner
from lmlab.lab.runs.settings import TRAINED_ON
from lmlab.training.entries import read_entry
from lmlab.training.search import train_entry


def train_ahead(
    params: Params, names: list[str], jobs: int | None, cluster: str | None
) -> tuple[int, dict[str, str]]:
    """Gives how many runs were trained, and the variables by which stages find them."""
    sides = [Trainable.of(params, read_entry(params, name)) for name in names]
    sides = [s for s in sides if s.run.config.train.processes * s.run.config.train.machines == 1]
    with Runner(jobs, cluster) as runner:

        def train(side: Trainable) -> None:
            with suppress(Failure):  # which its stage reports
                train_entry(side.entry, side.run, runner.train)

        list(runner.map(train, sides if runner.cache.limit > 0 else []))
        return len(runner.trained), {TRAINED_ON: json.dumps(runner.workers.machine)}
