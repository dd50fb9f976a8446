"""Counting a text of sentences, so that no n-gram reaches from one into the next."""

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Tokens
from lmlab.ngram.counts import Contexts, Levels, tally


def reach_in_sentence(ends: NDArray[np.bool_]) -> Tokens:
    """How many tokens of context each has: back to the end of the last sentence, which is one."""
    places = np.arange(len(ends))
    return places - np.append(0, np.maximum.accumulate(places * ends)[:-1])


def count_sentences(
    tokens: Tokens, reach: Tokens, size: int, order: int
) -> tuple[Contexts, Levels]:
    """Like `count`, but no n-gram is longer than its last token's `reach` allows.

    One that begins a sentence can have nothing to its left, so it has its plain count at any order.
    """
    order = min(order, int(reach.max()) + 1)
    contexts, plain = Contexts(size, {}), []
    for length, code in enumerate(contexts.walk(tokens[:-1], order - 1, learn=True)):
        longest = np.minimum(reach[length:], order - 1) == length
        plain.append((code * size + tokens[length:])[longest])
    plain[0] = plain[0][1:]  # the first token only stands before the first sentence
    levels = [tally(plain.pop())]
    for length in range(order - 1, 0, -1):
        context, token = np.divmod(levels[-1][0], size)
        suffixes = contexts.shorten(context, length)[0] * size + token
        levels.append(tally(np.concatenate([suffixes, plain.pop()])))
    return contexts, levels[::-1]
