"""Hold out the validation text, and any test text, unless the corpus came with them."""

from pathlib import Path

from lmlab.core.files import atomic_folder, read_json, write_json
from lmlab.core.folders import RAW, RECORDS, SPLITS
from lmlab.core.params import Params
from lmlab.corpus.split import SplitConfig, split
from lmlab.process.stage import run


def main(params: Params) -> Path:
    raw = read_json(RAW / "summary.json")
    config = params.get("split", SplitConfig)
    made_from = raw["made_from"] | {"split": config.model_dump(exclude={"max_overlap"})}
    with atomic_folder(SPLITS) as folder:
        summary = raw | split(RAW, config, folder) | {"made_from": made_from}
        write_json(folder / "summary.json", summary)
    return RECORDS / "split.json"


if __name__ == "__main__":
    run(main)
