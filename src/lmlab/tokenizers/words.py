"""One token per word. Spaces part the words, and the end of a line or of a text is a word too."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.arrays import code_points, is_space
from lmlab.core.files import stored_blocks
from lmlab.core.params import Json
from lmlab.core.protocol import END_OF_TEXT, Tokenizer, Tokens
from lmlab.tokenizers.chunks import chunks_at
from lmlab.tokenizers.hashing import HashIndex, string_hashes
from lmlab.tokenizers.registry import TokenizerConfig

UNKNOWN = "<unk>"  # spelled as in corpora that have a closed vocabulary
UNKNOWN_TOKEN = 0
SPELLED_UNKNOWN = re.compile(rf"{UNKNOWN}(?<![^\s\0]{UNKNOWN})(?![^\s\0])")  # as a whole word
WORD = r"[^\s\x00\x1c-\x1f]+|\n|\x00"  # the rule, for tokenizer.json
LONGEST = 1 << 20  # characters; a longer word is cut, so that memory stays flat
_LINE_END = END_OF_TEXT * 2  # stands in for a newline, which `str.split` would drop
_ODD_SPACES = [c for c in map(chr, range(0x3001)) if c.isspace() and c not in " \n"]


def whole_words(blocks: Iterable[str]) -> Iterator[str]:
    """The same text, in blocks that cut no word."""
    held = ""
    for block in blocks:
        text = held + block
        whole = 1 + max(text.rfind(gap) for gap in (" ", "\n", END_OF_TEXT))
        whole = len(text) if len(text) - whole > LONGEST else whole
        yield text[:whole]
        held = text[whole:]
    yield held


def word_ends(text: str) -> Tokens:
    """The place after each word."""
    codes = code_points(text)
    spaces = is_space(codes)
    last = spaces < np.append(spaces[1:], True)  # no space, with one to follow
    return 1 + np.flatnonzero(last | (codes == ord("\n")) | (codes == ord(END_OF_TEXT)))


def _split(text: str) -> list[str]:
    return text.replace(END_OF_TEXT, f" {END_OF_TEXT} ").replace("\n", f" {_LINE_END} ").split()


def _spans(data: Tokens) -> tuple[Tokens, Tokens]:
    """The same words within bytes that have only plain spaces: their starts and their lengths."""
    shown = data != ord(" ")
    joins = shown & (data != ord("\n")) & (data != ord(END_OF_TEXT))
    apart = np.ones(len(data) + 1, bool)  # for each byte, whether it is apart from the one before
    apart[1:-1] = ~(joins[1:] & joins[:-1])
    starts = np.flatnonzero(shown & apart[:-1])
    return starts, np.flatnonzero(shown & apart[1:]) + 1 - starts


class WordConfig(TokenizerConfig):
    kind: Literal["word"]
    vocab_size: int = Field(default=1 << 16, ge=4, le=1 << 20)
    min_count: PositiveInt = 1  # rarer words are unknown, so that a model learns to expect some
    eos: bool = Field(default=True, exclude_if=bool)  # if not, a newline ends a document

    def build(self, train: Path, alphabet: str = "") -> Tokenizer:
        blocks = stored_blocks(train)
        if not self.eos:
            blocks = (block.replace(END_OF_TEXT, "\n") for block in blocks)
        return train_words(blocks, self.vocab_size, self.min_count)


class WordTokenizer(Tokenizer):
    """It loses the spacing, and the spelling of any word outside its vocabulary."""

    kind = "word"

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys([UNKNOWN, "\n", *words]))
        self.pieces = [(w if w in ("\n", END_OF_TEXT) else f" {w}").encode() for w in self.words]
        data = np.frombuffer(" ".join(self.words).encode(), np.uint8)
        hashes, self._tokens = np.unique(string_hashes(data, *_spans(data)), return_index=True)
        self._index = HashIndex(hashes)

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        for text in whole_words(blocks):
            yield self.encode_parts(text, np.zeros(1, np.int64), UNKNOWN_TOKEN)[0]

    def encode_parts(self, text: str, parts: Tokens, lacking: int) -> tuple[Tokens, Tokens]:
        """The tokens, and how many lie in each part. The parts start at these characters.

        `lacking` stands for any word outside the vocabulary.
        """
        for space in _ODD_SPACES:
            text = text.replace(space, " ")
        data, edges = chunks_at(text, parts)
        starts, lengths = _spans(data)
        known, index = self._index.find(string_hashes(data, starts, lengths))
        tokens = np.full(len(starts), lacking, np.int32)
        tokens[known] = self._tokens.take(index)
        return tokens, np.diff(starts.searchsorted(edges))

    def to_json(self) -> Json:
        vocab = {word: token for token, word in enumerate(self.words)}
        cut = {"type": "Split", "pattern": {"Regex": WORD}, "behavior": "Removed", "invert": True}
        model = {"type": "WordLevel", "vocab": vocab, "unk_token": UNKNOWN}
        return {"version": "1.0", "added_tokens": [], "pre_tokenizer": cut, "model": model}

    @classmethod
    def from_json(cls, contents: Json) -> Self:
        vocab = contents["model"]["vocab"]
        return cls(sorted(vocab, key=vocab.get))


def train_words(blocks: Iterable[str], vocab_size: int, min_count: int = 1) -> WordTokenizer:
    """The most frequent words; a tie goes to the word met first."""
    counts: Counter[str] = Counter()
    for text in whole_words(blocks):
        counts.update(_split(text))
    del counts[_LINE_END]
    always = [UNKNOWN, "\n"]
    if END_OF_TEXT in counts:
        always.append(END_OF_TEXT)
    frequent = [word for word, count in counts.most_common() if count >= min_count]
    return WordTokenizer(list(dict.fromkeys(always + frequent))[:vocab_size])
