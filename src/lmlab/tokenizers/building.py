"""Tokenizers from params and from tokenizer.json."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.core.protocol import Tokenizer
from lmlab.corpus.parts import stored_blocks
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer

VocabSize = Annotated[int, Field(ge=256, le=65_536)]
SAMPLES = 64


class CharacterConfig(Config):
    kind: Literal["char"]

    def build(self, train: Path, alphabet: str) -> Tokenizer:
        return CharacterTokenizer(alphabet)


class BpeConfig(Config):
    kind: Literal["bpe"]
    vocab_size: VocabSize
    min_count: PositiveInt = 1  # so that a short text does not get tokens too rare to learn
    max_bytes: int = Field(
        default=4_000_000, ge=1000
    )  # of a longer text, evenly spread samples are read

    def build(self, train: Path, alphabet: str = "") -> BpeTokenizer:
        size = train.stat().st_size
        if size <= self.max_bytes:
            return train_bpe(stored_blocks(train), self.vocab_size, self.min_count)
        text = np.memmap(train, mode="r")
        starts = (size * index // SAMPLES for index in range(SAMPLES))
        samples = (text[start : start + self.max_bytes // SAMPLES].tobytes() for start in starts)
        return train_bpe(
            (sample.decode(errors="ignore") for sample in samples), self.vocab_size, self.min_count
        )


TokenizerConfig = Annotated[CharacterConfig | BpeConfig, Field(discriminator="kind")]


def from_json(stored: Json) -> Tokenizer:
    vocab = stored["model"]["vocab"]
    if "pre_tokenizer" not in stored:
        return CharacterTokenizer(vocab)
    pairs = (merge.split(" ") for merge in stored["model"]["merges"])
    return BpeTokenizer([(vocab[left], vocab[right]) for left, right in pairs])
