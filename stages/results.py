"""Gather and analyse what the other stages measured."""

from lmlab.core.files import write_json
from lmlab.core.folders import METRICS, RESULTS
from lmlab.core.params import Params
from lmlab.process.stage import run
from lmlab.results.gather import gather, metrics


def main(params: Params) -> None:
    results = gather(params)
    write_json(RESULTS, results)
    write_json(METRICS, metrics(results))


if __name__ == "__main__":
    run(main)
