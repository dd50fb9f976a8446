"""Tokenizers from params and from tokenizer.json."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.core.protocol import Tokenizer
from lmlab.corpus.read import stored_blocks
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
    max_characters: PositiveInt = 2_000_000  # of a longer text, evenly spread samples are read

    def build(self, train: Path, alphabet: str = "") -> BpeTokenizer:
        text = "".join(stored_blocks(train))
        if len(text) <= self.max_characters:
            return train_bpe([text], self.vocab_size)
        starts = (len(text) * i // SAMPLES for i in range(SAMPLES))
        size = self.max_characters // SAMPLES
        return train_bpe((text[start : start + size] for start in starts), self.vocab_size)


TokenizerConfig = Annotated[CharacterConfig | BpeConfig, Field(discriminator="kind")]


def from_json(stored: Json) -> Tokenizer:
    vocab = stored["model"]["vocab"]
    if "pre_tokenizer" not in stored:
        return CharacterTokenizer(vocab)
    pairs = (merge.split(" ") for merge in stored["model"]["merges"])
    return BpeTokenizer([(vocab[left], vocab[right]) for left, right in pairs])
