"""Hold out the validation text, and any test text, unless the corpus came with them."""

from pathlib import Path

from lmlab.core.files import atomic_folder
from lmlab.core.folders import RAW, RECORDS, SPLITS
from lmlab.core.params import Params
from lmlab.corpus.split import SplitConfig, write_splits
from lmlab.lab.stage.main import run


def main(params: Params) -> Path:
    config = params.get("split", SplitConfig)
    with atomic_folder(SPLITS) as folder:
        write_splits(RAW, config, folder)
    return RECORDS / "split.json"


if __name__ == "__main__":
    run(main)
