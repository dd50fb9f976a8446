"""The further runs of a comparison in params that has a `margin` or a `scale`."""

from lmlab.comparisons.settings import ComparisonConfig
from lmlab.comparisons.sides import Side
from lmlab.comparisons.verdicts import Row
from lmlab.core.params import Params
from lmlab.experiments.experiment import Experiment, Runner, Trainable
from lmlab.experiments.jobs import verdict_text
from lmlab.training.entries import read_entry


def run_comparison(
    params: Params, runner: Runner, config: ComparisonConfig, sides: dict[str, Side]
) -> dict[str, Row]:
    """The row of each side but the first. Those that are not networks keep their stored scores."""
    networks = params.names("networks")
    (baseline, theirs), *others = (
        (name, Trainable.of(params, read_entry(params, name)) if name in networks else side)
        for name, side in sides.items()
    )
    experiment = Experiment(runner, verdict_text(), config.margin, config.max_seeds, config.scale)
    rows = runner.map(lambda other: experiment.run([baseline, other[0]], theirs, other[1]), others)
    return dict(zip(list(sides)[1:], rows, strict=True))
