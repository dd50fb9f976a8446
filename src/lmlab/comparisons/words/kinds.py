"""Measures of text in terms of its words."""

from collections.abc import Iterable

import numpy as np
import regex

from lmlab.core.protocol import Tokens
from lmlab.tokenizers.chunks import chunks_of

# In scripts that leave no spaces, each character counts as a word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
WORD = regex.compile(rf"{UNSPACED}|[\p{{L}}--{UNSPACED}][\p{{L}}\p{{M}}--{UNSPACED}]*", regex.V1)
REPEAT = 12  # characters
KINDS = ("known words", "new words, first use", "new words, repeated", "between words")


def known_words(text: str, training: Iterable[str]) -> set[str]:
    """The words of `text` that the training text, given in blocks, has too."""
    wanted, known = set(WORD.findall(text)), set()
    for chunks in chunks_of(training):  # no word crosses a chunk's end, and most chunks repeat
        distinct = b" ".join(chunks.distinct()[0].to_arrow().to_pylist()).decode()
        known |= wanted.intersection(WORD.findall(distinct, concurrent=False))
    return known


def real_share(text: str, known: set[str]) -> float:
    words = WORD.findall(text)
    return sum(word in known for word in words) / max(len(words), 1)


def repetition(text: str) -> float:
    """The share of short runs of characters that occurred earlier in the same text."""
    runs = [text[start : start + REPEAT] for start in range(len(text) - REPEAT + 1)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def character_kinds(text: str, known: set[str]) -> Tokens:
    """For each character, its index in KINDS. A word takes its leading space, as tokens do."""
    kinds, met = np.full(len(text), 3), set()
    for match in WORD.finditer(text):
        start = match.start() - (text[match.start() - 1 : match.start()] == " ")
        kinds[start : match.end()] = 0 if match[0] in known else 1 + (match[0] in met)
        met.add(match[0])
    return kinds
