"""One token per Unicode character."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Self

import numpy as np

from lmlab.core.arrays import code_points
from lmlab.core.errors import LabError
from lmlab.core.params import Json
from lmlab.core.protocol import Tokenizer, Tokens
from lmlab.tokenizers.registry import TokenizerConfig

CUT = {"type": "Split", "pattern": {"Regex": r"[\s\S]"}, "behavior": "Isolated", "invert": False}


class CharacterConfig(TokenizerConfig):
    kind: Literal["char"]

    def build(self, train: Path, alphabet: str) -> Tokenizer:
        return CharacterTokenizer(alphabet)


class CharacterTokenizer(Tokenizer):
    kind = "char"

    def __init__(self, alphabet: Iterable[str]) -> None:
        self.alphabet = sorted({*alphabet, "\n"})
        self.pieces = [character.encode() for character in self.alphabet]
        # Indexed by code point; the last entry stands for all that lie beyond the alphabet.
        self._ids = np.full(ord(self.alphabet[-1]) + 2, -1)
        self._ids[code_points("".join(self.alphabet))] = np.arange(len(self.alphabet))

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        offset, line = 0, 1
        for block in blocks:
            tokens = self._ids.take(code_points(block), mode="clip")
            if (tokens < 0).any():
                at = int(tokens.argmin())
                line += block.count("\n", 0, at)
                raise LabError(
                    f"the tokenizer lacks {block[at]!r} (U+{ord(block[at]):04X}), met on line "
                    f"{line} at offset {offset + at}; a BPE model reads any text"
                )
            offset, line = offset + len(block), line + block.count("\n")
            yield tokens

    def to_json(self) -> Json:
        vocab = {character: index for index, character in enumerate(self.alphabet)}
        # An unknown token that the vocabulary lacks makes Hugging Face refuse, not drop.
        model = {"type": "WordLevel", "vocab": vocab, "unk_token": "<unk>"}
        steps = {"pre_tokenizer": CUT, "decoder": {"type": "Fuse"}}
        return {"version": "1.0", "added_tokens": [], **steps, "model": model}

    @classmethod
    def from_json(cls, contents: Json) -> Self:
        return cls(contents["model"]["vocab"])
