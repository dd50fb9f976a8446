"""How far BPE shortens the text, by the size of its vocabulary."""

from typing import TypedDict

from pydantic import Field, PositiveInt

from lmlab.core.files import stored_blocks
from lmlab.core.folders import TRAIN, VALID
from lmlab.core.params import Config
from lmlab.core.study import StudyEntry
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import BpeConfig, VocabSize
from lmlab.tokenizers.tokens import encode

SUBJECTS = None


class Settings(Config):
    sizes: list[VocabSize] = Field(min_length=1)
    show_merges: PositiveInt = 400  # show the first and last of this many


class Size(TypedDict):
    tokens: int  # of the validation text
    characters: float  # for each token


class Result(TypedDict):
    sizes: dict[str, Size]
    merges: int
    first: list[str]
    last: list[str]


def measure(entry: StudyEntry, settings: Settings) -> Result:
    # A smaller vocabulary is the start of a larger one, so one training run serves all.
    largest = BpeConfig(kind="bpe", vocab_size=max(settings.sizes)).build(TRAIN)
    valid = "".join(stored_blocks(VALID))
    sizes: dict[str, Size] = {}
    for size in settings.sizes:
        tokenizer = BpeTokenizer(largest.merges[: size - 256])
        count = len(encode(tokenizer, valid))
        sizes[str(len(tokenizer.pieces))] = {"tokens": count, "characters": len(valid) / count}
    merged = range(256, len(largest.pieces))[: settings.show_merges]
    shown = [largest.pieces[token].decode(errors="backslashreplace") for token in merged]
    return {"sizes": sizes, "merges": len(shown), "first": shown[:12], "last": shown[-6:]}
