"""Cut the corpus into a training part and a validation part."""

from pathlib import Path

from lmlab.core.files import atomic_folder, read_json, stored_blocks, write_json, write_text
from lmlab.core.folders import RAW, RECORDS, SPLITS, TRAIN, VALID
from lmlab.core.params import Params
from lmlab.corpus.split import LONG_RUN, SplitConfig, overlap, split
from lmlab.process.stage import run


def main(params: Params) -> Path:
    raw = read_json(RAW / "summary.json")
    config = params.get("split", SplitConfig)
    cut = config.cut(raw["characters"])
    with atomic_folder(SPLITS) as folder:
        train, valid = folder / TRAIN.name, folder / VALID.name
        alphabet = split(stored_blocks(RAW / "corpus.txt"), cut, train, valid)
        write_text(folder / "alphabet.txt", alphabet)
        summary = {
            "train_characters": cut,
            "valid_characters": raw["characters"] - cut,
            "distinct_characters": len(alphabet),
            "overlap": overlap(stored_blocks(train), "".join(stored_blocks(valid))),
            "overlap_run": LONG_RUN,
            "made_from": raw["made_from"] | {"split": config.model_dump()},
        }
        write_json(folder / "summary.json", raw | summary)
    return RECORDS / "split.json"


if __name__ == "__main__":
    run(main)
