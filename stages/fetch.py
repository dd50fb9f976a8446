"""Download one pretrained model, and store it as any other."""

from pathlib import Path

from lmlab.core.folders import MODELS, RECORD
from lmlab.core.params import Params
from lmlab.pretrained.hub import PretrainedConfig
from lmlab.pretrained.loading import read_pretrained
from lmlab.process.stage import run


def main(params: Params, name: str) -> Path:
    config = params.get(f"pretrained.{name}", PretrainedConfig)
    read_pretrained(config.pinned).write(MODELS / name)
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
