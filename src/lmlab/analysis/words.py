"""Measures of text in terms of its words."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import regex

from lmlab.core.protocol import Tokens

# In scripts that leave no spaces, each character counts as a word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
WORD = regex.compile(rf"{UNSPACED}|[\p{{L}}--{UNSPACED}][\p{{L}}\p{{M}}--{UNSPACED}]*", regex.V1)
REPEAT = 12  # characters
KINDS = ("known words", "new words, first use", "new words, repeated", "between words")


def known_words(text: str, training: Iterable[str]) -> set[str]:
    """The words of `text` that the training text, given in blocks, has too."""
    wanted, known, unfinished = set(WORD.findall(text)), set(), ""
    for block in chain(training, " "):
        words = WORD.findall(unfinished + block, concurrent=False)
        unfinished = words.pop() if words and block.endswith(words[-1][-len(block) :]) else ""
        known |= wanted.intersection(words)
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
