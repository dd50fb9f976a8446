"""Cut the corpus into a training part and a validation part."""

from lmlab.core.files import atomic_folder, read_json, write_json, write_text
from lmlab.core.folders import RAW, SPLITS, TRAIN, VALID
from lmlab.core.params import Params
from lmlab.core.stage import run
from lmlab.corpus.parts import stored_blocks
from lmlab.corpus.split import LONG_RUN, SplitConfig, overlap, split


def main(params: Params) -> None:
    raw = read_json(RAW / "summary.json")
    cut = params.get("split", SplitConfig).cut(raw["characters"])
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
        }
        write_json(folder / "summary.json", raw | summary)


if __name__ == "__main__":
    run(main)
