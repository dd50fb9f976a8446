"""Gather and analyse what the other stages measured."""

from pathlib import Path

from lmlab.core.files import write_json
from lmlab.core.folders import METRICS, REPORTED_RECORDS, RESULTS
from lmlab.core.params import Params
from lmlab.lab.stage.main import run
from lmlab.report.results import gather, metrics


def main(params: Params) -> Path:
    results = gather(params)
    write_json(RESULTS, results)
    write_json(METRICS, metrics(results))
    return REPORTED_RECORDS / "results.json"


if __name__ == "__main__":
    run(main, fan_in=True)
