"""Tokenizers from params and from tokenizer.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.files import Json, stored_blocks
from lmlab.core.params import Config, lookup
from lmlab.core.protocol import Tokenizer
from lmlab.tokenizers.bpe import PATTERNS, BpeTokenizer, ChunkRule
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.pretrained import END_IDS, PretrainedTokenizer
from lmlab.tokenizers.segmentation import MOST_TOKENS
from lmlab.tokenizers.words import WordTokenizer, train_words

VocabSize = Annotated[int, Field(ge=256, le=MOST_TOKENS)]
SAMPLES = 64


class CharacterConfig(Config):
    kind: Literal["char"]

    def build(self, train: Path, alphabet: str) -> Tokenizer:
        return CharacterTokenizer(alphabet)


class BpeConfig(Config):
    kind: Literal["bpe"]
    vocab_size: VocabSize
    min_count: PositiveInt = 1  # so that a short text does not get tokens too rare to learn
    max_bytes: int = Field(default=4_000_000, ge=1000)  # read of a longer text, in even samples
    chunks: ChunkRule = "lmlab"  # llama.cpp needs "gpt2"

    def build(self, train: Path, alphabet: str = "") -> BpeTokenizer:
        whole = train.stat().st_size <= self.max_bytes
        blocks = stored_blocks(train) if whole else _samples(train, self.max_bytes)
        return train_bpe(blocks, self.vocab_size, self.min_count, self.chunks)


class WordConfig(Config):
    kind: Literal["word"]
    vocab_size: int = Field(default=MOST_TOKENS, ge=4, le=1 << 20)
    min_count: PositiveInt = 1  # rarer words are unknown, so that a model learns to expect some

    def build(self, train: Path, alphabet: str = "") -> Tokenizer:
        return train_words(stored_blocks(train), self.vocab_size, self.min_count)


def _samples(path: Path, total: int) -> Iterator[str]:
    """`total` bytes from places spread over a file, less the characters that they cut."""
    text = np.memmap(path, mode="r")
    for start in np.arange(SAMPLES) * len(text) // SAMPLES:
        yield text[start : start + total // SAMPLES].tobytes().decode(errors="ignore")


TokenizerConfig = Annotated[CharacterConfig | BpeConfig | WordConfig, Field(discriminator="kind")]


def from_json(stored: Json) -> Tokenizer:
    if lookup(stored, END_IDS) is not None:
        return PretrainedTokenizer(stored)
    vocab = stored["model"]["vocab"]
    if stored["model"]["type"] == "WordLevel":
        return WordTokenizer(sorted(vocab, key=vocab.get))
    if "pre_tokenizer" not in stored:
        return CharacterTokenizer(vocab)
    pairs = (merge.split(" ") for merge in stored["model"]["merges"])
    pattern = stored["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
    rule = {each: rule for rule, each in PATTERNS.items()}[pattern]
    return BpeTokenizer([(vocab[left], vocab[right]) for left, right in pairs], rule)
