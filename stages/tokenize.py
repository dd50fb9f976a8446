"""Build one tokenizer and encode both parts of the corpus."""

from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import SPLITS, TOKENIZERS, TRAIN
from lmlab.core.params import Params
from lmlab.core.protocol import END_OF_TEXT
from lmlab.core.stage import run
from lmlab.corpus.parts import stored_blocks
from lmlab.tokenizers.building import TokenizerConfig
from lmlab.tokenizers.tokens import encode, write_tokens


def main(params: Params, name: str) -> None:
    alphabet = "".join(stored_blocks(SPLITS / "alphabet.txt"))
    tokenizer = params.get(f"tokenizers.{name}", TokenizerConfig).build(TRAIN, alphabet)
    primer = encode(tokenizer, END_OF_TEXT if END_OF_TEXT in alphabet else "\n").item()
    with atomic_folder(TOKENIZERS / name) as folder:
        write_json(folder / "tokenizer.json", tokenizer.to_json())
        for part in ("train", "valid"):
            with (folder / f"{part}.bin").open("wb") as file:
                write_tokens(file, tokenizer, primer, stored_blocks(SPLITS / f"{part}.txt"))
    print(f"{name}: {len(tokenizer.pieces):,} tokens")


if __name__ == "__main__":
    run(main)
