"""Build one tokenizer and encode both parts of the corpus."""

from pathlib import Path

from lmlab.core.files import atomic_folder, read_json, stored_blocks, write_json
from lmlab.core.folders import RECORDS, SPLITS, TEST, TOKENIZERS, TRAIN
from lmlab.core.params import Params
from lmlab.core.protocol import END_OF_TEXT
from lmlab.process.stage import run
from lmlab.tokenizers.building import TokenizerConfig
from lmlab.tokenizers.tokens import encode, write_tokens


def main(params: Params, name: str) -> Path:
    alphabet = "".join(stored_blocks(SPLITS / "alphabet.txt"))
    config = params.get(f"tokenizers.{name}", TokenizerConfig)
    tokenizer = config.build(TRAIN, alphabet)
    made_from = read_json(SPLITS / "summary.json")["made_from"]
    made_from["tokenizers"] = config.model_dump()
    primer = encode(tokenizer, END_OF_TEXT if END_OF_TEXT in alphabet else "\n").item()
    with atomic_folder(TOKENIZERS / name) as folder:
        write_json(folder / "tokenizer.json", tokenizer.to_json())
        write_json(folder / "summary.json", {"made_from": made_from, "has_test": TEST.exists()})
        for part in ("train", "valid"):
            with (folder / f"{part}.bin").open("wb") as file:
                write_tokens(file, tokenizer, primer, stored_blocks(SPLITS / f"{part}.txt"))
    print(f"{name}: {len(tokenizer.pieces):,} tokens")
    return RECORDS / f"tokenize-{name}.json"


if __name__ == "__main__":
    run(main)
