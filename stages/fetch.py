"""Download one pretrained model, and store it as any other."""

from pathlib import Path

from lmlab.core.folders import MODELS, RECORD
from lmlab.core.params import Params
from lmlab.lab.stage.main import run
from lmlab.models.pretrained.hub import PretrainedConfig
from lmlab.models.pretrained.loading import read_pretrained


def main(params: Params, name: str) -> Path:
    config = params.get(f"pretrained.{name}", PretrainedConfig)
    read_pretrained(config.pinned).write(MODELS / name)
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
