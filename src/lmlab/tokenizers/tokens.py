"""Whole texts as arrays of tokens, kept on disk so that their size does not matter."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from lmlab.core.arrays import begins_character
from lmlab.core.files import BLOCK, read_json, stored_blocks, write_json
from lmlab.core.folders import TEST, TOKENIZERS, TRAIN, VALID
from lmlab.core.params import Config, Json
from lmlab.core.protocol import END_OF_TEXT, Tokenizer, Tokens, eos_token
from lmlab.core.saved import Metadata, Size
from lmlab.core.seen import Seen
from lmlab.tokenizers.registry import TokenizerConfig, from_json

HELD_OUT = 0.05  # of the training text, where a choice needs a slice and none is set
MIN_HELD_OUT = 256  # tokens
PASSAGES = 100  # that are drawn from a text which is too long
HoldOut = Annotated[float, Field(ge=0, le=0.5)]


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


def tokenizer_sha256(tokenizer: Tokenizer) -> str:
    return sha256(repr(tokenizer.pieces).encode()).hexdigest()


def primed(tokenizer: Tokenizer, primer: int, blocks: Iterable[str]) -> Tokens:
    """The primer and the text's tokens, mapped from a temporary file.

    A model that a newline primes has learned no EOS token, so it gets a newline between documents.
    """
    if tokenizer.pieces[primer] == b"\n" or eos_token(tokenizer) is None:
        blocks = (block.replace(END_OF_TEXT, "\n") for block in blocks)
    with TemporaryFile() as file:
        for tokens in chain([np.array([primer])], tokenizer.encode(blocks)):
            file.write(tokens.astype(_dtype(tokenizer)).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, _dtype(tokenizer), "r"))


@dataclass(frozen=True)
class Dataset:
    """Both parts of the corpus under one tokenizer, each led by the primer."""

    tokenizer: Tokenizer
    train: Tokens
    valid: Tokens
    made_from: Json = field(default_factory=dict)  # the corpus's, split's and tokenizer's params
    has_test: bool = False  # if so, choices may be made on the validation text
    seen: Seen | None = None  # once a model has been trained on this

    @property
    def primer(self) -> int:
        return int(self.train[0])

    @classmethod
    def of(cls, splits: Path, tokenizer: Tokenizer, primer: int, made_from: Json) -> Self:
        """The texts that the split stage wrote into a folder, under this tokenizer."""
        corpus, eos = read_json(splits / "summary.json"), eos_token(tokenizer)
        if corpus["documents"] > 1 and eos is not None and tokenizer.pieces[primer] == b"\n":
            primer = eos  # so that the model learns where a document ends
        train = primed(tokenizer, primer, stored_blocks(splits / TRAIN.name))
        valid = primed(tokenizer, primer, stored_blocks(splits / VALID.name))
        has_test = (splits / TEST.name).exists()
        made_from = corpus["made_from"] | made_from
        return cls(tokenizer, train, valid, made_from, has_test, Seen.read(splits))

    @classmethod
    def build(cls, splits: Path, config: TokenizerConfig) -> Self:
        """The same, under a tokenizer that is made from the training text."""
        alphabet = "".join(stored_blocks(splits / "alphabet.txt"))
        tokenizer = config.build(splits / TRAIN.name, alphabet)
        newline = tokenizer.pieces.index(b"\n")
        return cls.of(splits, tokenizer, newline, {"tokenizers": config.model_dump()})

    def write(self, folder: Path) -> None:
        about = {"made_from": self.made_from, "has_test": self.has_test}
        write_json(folder / "summary.json", about | {"kind": self.tokenizer.kind})
        write_json(folder / "tokenizer.json", self.tokenizer.to_json())
        (folder / "train.bin").write_bytes(self.train.data)
        (folder / "valid.bin").write_bytes(self.valid.data)
        if self.seen:
            self.seen.write(folder)

    @classmethod
    def open(cls, name: str) -> Self:
        folder = TOKENIZERS / name
        about = read_json(folder / "summary.json")
        tokenizer = from_json(about.pop("kind"), read_json(folder / "tokenizer.json"))
        train = np.asarray(np.memmap(folder / "train.bin", _dtype(tokenizer), "r"))
        valid = np.asarray(np.memmap(folder / "valid.bin", _dtype(tokenizer), "r"))
        return cls(tokenizer, train, valid, **about, seen=Seen.read(folder))

    def metadata(self, kind: Literal["ngram", "network"], params: Config, size: Size) -> Metadata:
        """Of a model that was trained on this."""
        return {
            "kind": kind,
            "tokenizer_kind": self.tokenizer.kind,
            "primer": self.primer,
            "params": params.model_dump(),
            "size": size,
            "made_from": self.made_from,
            "tokenizer_sha256": tokenizer_sha256(self.tokenizer),
        }


class TrainingTokens:
    """The training tokens without a held-out slice, or their last `limit`, with nothing copied.

    The slice comes from the middle: a text's start is often front matter, and its end is the
    part most like the validation text, so the most costly to lose. If more than `drawn` tokens
    are left, so many are taken in evenly spaced passages, of which the last ends with the text.
    """

    def __init__(
        self, tokens: Tokens, hold_out: float, limit: int | None = None, drawn: int | None = None
    ) -> None:
        size = min(max(int(hold_out * len(tokens)), MIN_HELD_OUT), len(tokens) // 2)
        size = size if hold_out else 0
        self._tokens, self._gap = tokens, (len(tokens) - size) // 2
        self._skipped = max(len(tokens) - size - limit, 0) if limit else 0
        self.held_out = tokens[self._gap : self._gap + size]
        left = len(tokens) - size - self._skipped
        self._size = min(left, drawn or left)
        self._between = left - self._size  # the passages

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, places: Tokens) -> Tokens:
        if self._between:
            passage = places * PASSAGES // self._size
            places = places + passage * self._between // (PASSAGES - 1)
        places = places + self._skipped
        return self._tokens[places + (places >= self._gap) * len(self.held_out)]

    def joined(self) -> Tokens:
        """A copy, as one array."""
        starts = range(0, len(self), BLOCK)
        blocks = (self[np.arange(start, min(start + BLOCK, len(self)))] for start in starts)
        return np.concatenate([self._tokens[:0], *blocks])
