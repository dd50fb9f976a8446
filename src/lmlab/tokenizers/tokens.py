"""Whole texts as arrays of tokens, kept on disk so that their size does not matter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from lmlab.core.arrays import begins_character
from lmlab.core.files import Json, read_json, stored_blocks, write_json
from lmlab.core.folders import TEST, TOKENIZERS, TRAIN, VALID
from lmlab.core.protocol import END_OF_TEXT, Tokenizer, Tokens
from lmlab.tokenizers.building import TokenizerConfig, from_json


def _dtype(tokenizer: Tokenizer) -> np.dtype[Any]:
    return np.dtype("<u2" if len(tokenizer.pieces) <= 1 << 16 else "<u4")


def encode(tokenizer: Tokenizer, text: str) -> Tokens:
    return np.concatenate([np.zeros(0, np.int64), *tokenizer.encode([text])])


def decode(tokenizer: Tokenizer, tokens: Iterable[int]) -> str:
    return b"".join(tokenizer.pieces[token] for token in tokens).decode(errors="replace")


def characters_per_token(tokenizer: Tokenizer) -> Tokens:
    """How many characters begin in each token."""
    starts = np.cumsum([0, *map(len, tokenizer.pieces[:-1])])
    return np.add.reduceat(begins_character(b"".join(tokenizer.pieces)), starts, dtype=np.int64)


def write_tokens(file: IO[bytes], tokenizer: Tokenizer, primer: int, blocks: Iterable[str]) -> None:
    """Write the primer, then the text's tokens."""
    file.write(np.array(primer, _dtype(tokenizer)).tobytes())
    for tokens in tokenizer.encode(blocks):
        file.write(tokens.astype(_dtype(tokenizer)).tobytes())
    file.flush()


def primed(tokenizer: Tokenizer, primer: int, blocks: Iterable[str]) -> Tokens:
    """The primer and the text's tokens, mapped from a temporary file."""
    with TemporaryFile() as file:
        write_tokens(file, tokenizer, primer, blocks)
        return np.asarray(np.memmap(file, _dtype(tokenizer), "r"))


def text_for(tokenizer: Tokenizer, split: Path) -> Iterator[str]:
    """A tokenizer from another corpus may lack the end of a text, and gets a newline for it."""
    between = END_OF_TEXT if END_OF_TEXT.encode() in tokenizer.pieces else "\n"
    return (block.replace(END_OF_TEXT, between) for block in stored_blocks(split))


@dataclass(frozen=True)
class Dataset:
    """Both parts of the corpus under one tokenizer, each led by the primer."""

    tokenizer: Tokenizer
    train: Tokens
    valid: Tokens
    made_from: Json = field(default_factory=dict)  # the corpus's, split's and tokenizer's params
    has_test: bool = False  # if so, choices may be made on the validation text

    @property
    def primer(self) -> int:
        return int(self.train[0])

    @classmethod
    def of(cls, splits: Path, tokenizer: Tokenizer, primer: int) -> "Dataset":
        """The texts that the split stage wrote into a folder, under this tokenizer."""
        train = primed(tokenizer, primer, text_for(tokenizer, splits / TRAIN.name))
        valid = primed(tokenizer, primer, text_for(tokenizer, splits / VALID.name))
        made_from = read_json(splits / "summary.json")["made_from"]
        return cls(tokenizer, train, valid, made_from, (splits / TEST.name).exists())

    @classmethod
    def build(cls, splits: Path, config: TokenizerConfig) -> "Dataset":
        """The same, under a tokenizer that is made from the training text."""
        alphabet = "".join(stored_blocks(splits / "alphabet.txt"))
        tokenizer = config.build(splits / TRAIN.name, alphabet)
        primer = encode(tokenizer, END_OF_TEXT if END_OF_TEXT in alphabet else "\n").item()
        data = cls.of(splits, tokenizer, primer)
        return replace(data, made_from=data.made_from | {"tokenizers": config.model_dump()})

    def write(self, folder: Path) -> None:
        about = {"made_from": self.made_from, "has_test": self.has_test}
        write_json(folder / "summary.json", about)
        write_json(folder / "tokenizer.json", self.tokenizer.to_json())
        (folder / "train.bin").write_bytes(self.train.data)
        (folder / "valid.bin").write_bytes(self.valid.data)

    @classmethod
    def open(cls, name: str) -> "Dataset":
        folder = TOKENIZERS / name
        tokenizer = from_json(read_json(folder / "tokenizer.json"))
        parts = (np.memmap(folder / f"{p}.bin", _dtype(tokenizer), "r") for p in ("train", "valid"))
        train, valid = map(np.asarray, parts)
        return cls(tokenizer, train, valid, **read_json(folder / "summary.json"))
