"""Gather and analyse what the other stages measured."""

from functools import partial
from pathlib import Path

from lmlab.comparisons.settings import ComparisonConfig
from lmlab.comparisons.sides import Side
from lmlab.comparisons.verdicts import Row
from lmlab.core.files import write_json
from lmlab.core.folders import METRICS, REPORTED_RECORDS, RESULTS
from lmlab.core.params import Params
from lmlab.lab.runs.settings import of_this_stage
from lmlab.lab.stage.main import run
from lmlab.report.results import gather, metrics
lazy from lmlab.experiments.comparison import run_comparison
lazy from lmlab.lab.runs.runner import Runner


def experiments(params: Params, config: ComparisonConfig, sides: dict[str, Side]) -> dict[str, Row]:
    with Runner(*of_this_stage()) as runner:
        return run_comparison(params, runner, config, sides)


def main(params: Params) -> Path:
    results = gather(params, partial(experiments, params))
    write_json(RESULTS, results)
    write_json(METRICS, metrics(results))
    return REPORTED_RECORDS / "results.json"


if __name__ == "__main__":
    run(main, fan_in=True)
