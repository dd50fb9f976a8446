"""Interpolate two models, with weights fitted on text that neither was trained on."""

from pathlib import Path

from lmlab.core.folders import MODELS, RECORD
from lmlab.core.params import Params
from lmlab.core.saved import read_failure, write_failure, write_seeds
from lmlab.lab.stage.main import run, stage_runtime
from lmlab.models.mixing import MixtureConfig, mix


def main(params: Params, name: str) -> Path:
    config = params.get(f"mixtures.{name}", MixtureConfig)
    if failure := next(
        filter(None, (read_failure(MODELS / each) for each in config.members)), None
    ):
        write_failure(type(failure)(f"a member has no score: {failure}"), MODELS / name)
    else:
        write_seeds(mix(name, config, stage_runtime(params)), MODELS / name)
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
