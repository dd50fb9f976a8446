"""Build one tokenizer and encode both parts of the corpus."""

from pathlib import Path

from lmlab.core.files import atomic_folder
from lmlab.core.folders import RECORDS, SPLITS, TOKENIZERS
from lmlab.core.params import Params
from lmlab.lab.stage.main import run
from lmlab.tokenizers.registry import AnyTokenizer
from lmlab.tokenizers.tokens import Dataset


def main(params: Params, name: str) -> Path:
    data = Dataset.build(SPLITS, params.get(f"tokenizers.{name}", AnyTokenizer))
    with atomic_folder(TOKENIZERS / name) as folder:
        data.write(folder)
    print(f"{name}: {len(data.tokenizer.pieces):,} tokens")
    return RECORDS / f"tokenize-{name}.json"


if __name__ == "__main__":
    run(main)
