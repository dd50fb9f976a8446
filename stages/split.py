"""Cut the corpus into a training part and a validation part."""

from hashlib import file_digest
from pathlib import Path

from lmlab.core.files import atomic_folder, read_json, write_json, write_text
from lmlab.core.params import Params
from lmlab.core.stage import run
from lmlab.corpus.read import stored_blocks
from lmlab.corpus.split import LONG_RUN, SplitConfig, overlap, split


def main(params: Params) -> None:
    corpus = Path("data/raw/corpus.txt")
    train, valid = split("".join(stored_blocks(corpus)), params.get("split", SplitConfig))
    alphabet = "".join(sorted({*train, *valid}))
    with corpus.open("rb") as file:
        summary = read_json(Path("data/raw/summary.json")) | {
            "sha256": file_digest(file, "sha256").hexdigest(),
            "train_characters": len(train),
            "valid_characters": len(valid),
            "distinct_characters": len(alphabet),
            "overlap": overlap(train, valid),
            "overlap_run": LONG_RUN,
        }
    with atomic_folder(Path("data/splits")) as folder:
        for name, text in {"train": train, "valid": valid, "alphabet": alphabet}.items():
            write_text(folder / f"{name}.txt", text)
        write_json(folder / "summary.json", summary)


if __name__ == "__main__":
    run(main)
