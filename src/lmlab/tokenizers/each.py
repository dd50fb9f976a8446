"""Encoding many texts at once, each as it would be alone."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmlab.core.errors import LabError
from lmlab.core.protocol import END_OF_TEXT, Tokenizer, Tokens
from lmlab.tokenizers.batches import in_batches
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.tokens import encode
from lmlab.tokenizers.words import UNKNOWN_TOKEN, WordTokenizer

AT_ONCE = 1 << 19  # characters
SURROGATE = re.compile("[\ud800-\udfff]")
NOTHING = np.zeros(0, np.int32)


class Encoded(NamedTuple):
    """Text i has `tokens[bounds[i] : bounds[i + 1]]`, or none and a reason in `faults[i]`."""

    tokens: Tokens
    bounds: Tokens
    faults: dict[int, str]


def encode_each(
    tokenizer: Tokenizer, texts: Sequence[str], lacking: int = UNKNOWN_TOKEN
) -> Encoded:
    """`lacking` stands for a word that the tokenizer lacks, but not for a text's own <unk>."""
    texts = list(texts)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    faults: dict[int, str] = {}

    def batch(first: int, last: int) -> tuple[Tokens, Tokens]:
        try:
            return _together(tokenizer, texts[first:last], lengths[first:last], lacking)
        except LabError:
            for index in range(first, last):
                if fault := _fault(tokenizer, texts[index]):
                    faults[index], texts[index], lengths[index] = fault, "", 0
            return _together(tokenizer, texts[first:last], lengths[first:last], lacking)

    parts = in_batches(batch, np.cumulative_sum(lengths, include_initial=True), AT_ONCE)
    tokens, counts = map(np.concatenate, zip((NOTHING, [0]), *parts, strict=True))
    return Encoded(tokens, counts.cumsum(), dict(sorted(faults.items())))


def _together(
    tokenizer: Tokenizer, texts: list[str], lengths: Tokens, lacking: int
) -> tuple[Tokens, Tokens]:
    """The tokens of these texts, and how many each has."""
    match tokenizer:
        case CharacterTokenizer():
            return encode(tokenizer, "".join(texts)), lengths
        case WordTokenizer():
            starts = np.cumsum(lengths + 1) - (lengths + 1)
            return tokenizer.encode_parts(" ".join([*texts, ""]), starts, lacking)
        case BpeTokenizer():
            # The end of a text is a chunk to itself, and cuts its neighbours as a real end does.
            tokens = encode(tokenizer, END_OF_TEXT.join([*texts, ""]))
            ends = np.cumsum([1 + text.count(END_OF_TEXT) for text in texts]) - 1
            added = np.flatnonzero(tokens == ord(END_OF_TEXT))[ends]
            return np.delete(tokens, added), np.diff(added, prepend=-1) - 1
        case _:
            each = [encode(tokenizer, text) for text in texts]
            return np.concatenate(each), np.array([len(tokens) for tokens in each])


def _fault(tokenizer: Tokenizer, text: str) -> str | None:
    """Why the text cannot be encoded, if it cannot."""
    if surrogate := SURROGATE.search(text):
        return f"the text is not valid Unicode: it has the lone surrogate {surrogate[0]!r}"
    if not isinstance(tokenizer, BpeTokenizer | WordTokenizer):  # these read any valid text
        try:
            encode(tokenizer, text)
        except LabError as error:
            return str(error)
    return None
