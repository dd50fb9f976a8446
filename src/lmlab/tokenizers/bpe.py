"""The byte-level byte-pair tokenizer."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

import numpy as np
import regex

from lmlab.core.params import Json
from lmlab.core.protocol import Tokenizer, Tokens
from lmlab.tokenizers.chunks import CHUNK, GPT2_CHUNK, chunks_of, gpt2_chunks_of
from lmlab.tokenizers.merges import Merges

# Hugging Face stores each byte as a printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_NAMES = [chr(b if b in _PRINTABLE else 256 + _OTHERS.index(b)) for b in range(256)]

# Each rule for chunks, as a pattern for tokenizer.json and as the code that applies it.
ChunkRule = Literal["lmlab", "gpt2"]
PATTERNS: dict[ChunkRule, str] = {"lmlab": CHUNK, "gpt2": GPT2_CHUNK}
CUTTERS = {"lmlab": chunks_of, "gpt2": gpt2_chunks_of}
_REPEATED = regex.compile(r"(\[[^]]+]|\\p{.}|\\s)(?={\d)")  # a class of characters before a count


def portable(pattern: str) -> str:
    """The same rule. `tokenizers` 1.0 fails to unroll x{1,65535}, but counts (?>x){1,65535}."""
    return _REPEATED.sub(r"(?>\1)", pattern)


class BpeTokenizer(Tokenizer):
    """Tokens 0 to 255 are the bytes; merge i makes token 256 + i."""

    kind = "bpe"

    def __init__(self, merges: list[tuple[int, int]], chunks: ChunkRule = "lmlab") -> None:
        self.merges, self.chunks = merges, chunks
        self.pieces = [bytes([byte]) for byte in range(256)]
        for left, right in merges:
            self.pieces.append(self.pieces[left] + self.pieces[right])
        self._merges = Merges(merges)

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        for chunks in CUTTERS[self.chunks](blocks):
            # Words repeat, so merge each distinct chunk once and copy the result into place.
            distinct, order = chunks.distinct()
            yield self._merges.apply(distinct).take(order).data.view(np.uint16)

    def to_json(self) -> Json:
        names = ["".join(BYTE_NAMES[byte] for byte in piece) for piece in self.pieces]
        pattern = portable(PATTERNS[self.chunks])
        cut = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
        spell = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
        steps = [cut | {"invert": False}, spell | {"use_regex": False}]
        return {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "decoder": spell,
            "model": {
                "type": "BPE",
                "vocab": {name: index for index, name in enumerate(names)},
                "merges": [f"{names[left]} {names[right]}" for left, right in self.merges],
            },
        }

    @classmethod
    def from_json(cls, contents: Json) -> Self:
        vocab = contents["model"]["vocab"]
        pairs = (merge.split(" ") for merge in contents["model"]["merges"])
        pattern = contents["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
        rule = {portable(each): rule for rule, each in PATTERNS.items()}[portable(pattern)]
        return cls([(vocab[left], vocab[right]) for left, right in pairs], rule)
