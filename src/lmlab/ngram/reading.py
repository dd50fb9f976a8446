"""A count model's predictions along a text, at a cost that the vocabulary's size does not set.

`NgramModel.predict` writes out every probability. But a score needs just one for each place,
which takes one search an order: `p = own + backoff * p`. The likeliest token takes little more, as
it either followed the context in training, or is the likeliest after the shorter context.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lmlab.core.arrays import find, ranges, run_starts
from lmlab.core.protocol import Floats, Tokens
from lmlab.ngram.model import TINY, Level, NgramModel


class Match(NamedTuple):
    """The places whose context one order knows. Places with one context lie in a run."""

    level: Level
    places: Tokens  # as indices into those asked about
    run: Tokens  # of each place
    context: Tokens  # of each run, as an index into the level
    parent: Tokens  # of each run: the run of its suffix, in the order below


def _by_context(tokens: Tokens, places: Tokens, size: int, longest: int) -> Tokens:
    """An order for the places in which their contexts rise, so that searches stay in the cache."""
    token_bits, index_bits = size.bit_length(), len(places).bit_length()
    keys = np.zeros(len(places), np.int64)
    for back in range(1, 1 + min(longest, (63 - index_bits) // token_bits)):
        keys = keys << token_bits | tokens.take(places - back, mode="clip")
    return np.sort(keys << index_bits | np.arange(len(places))) & (1 << index_bits) - 1


def matches(model: NgramModel, tokens: Tokens, places: Tokens, reach: Tokens) -> Iterator[Match]:
    """From order 2 up. The context of `places[i]` is at most the `reach[i]` tokens before it."""
    size, tables = model.contexts.size, model.contexts.tables
    asked = _by_context(tokens, places, size, len(model.levels) - 1)
    run: Tokens = np.zeros(len(asked), np.int64)
    codes: Tokens = np.zeros(1, np.int64)  # of each run's context
    for length, level in list(enumerate(model.levels))[1:]:
        if reach.min() < length:
            reaches = np.flatnonzero(reach[asked] >= length)
            asked, run = asked[reaches], run[reaches]
        code = codes[run] * size + tokens[places[asked] - length]
        starts = run_starts(code)
        codes, known = code[starts], np.ones(len(starts), bool)
        if length in tables:
            codes, known = find(tables[length], codes)
        context, counted = find(level.context, codes)
        kept, sizes = np.flatnonzero(known & counted), np.diff(starts, append=len(code))
        asked, codes = asked[np.repeat(known & counted, sizes)], codes[kept]
        parent, run = run[starts[kept]], np.repeat(np.arange(len(kept)), sizes[kept])
        yield Match(level, asked, run, context[kept], parent)


def likelihoods(model: NgramModel, found: list[Match], targets: Tokens) -> Floats:
    p = np.exp(model.base[0], dtype=np.float64)[targets]
    followed = np.ones(len(targets), bool)  # what never followed a suffix follows no longer context
    for level, places, run, context, _ in found:
        p[places] *= level.backoff[context][run]
        hopeful = np.flatnonzero(followed[places])
        places = places[hopeful]
        entry, followed[places] = level.locate(context[run[hopeful]], targets[places])
        p[places] += (level.own[entry] + TINY) * followed[places]
    return p


def favourites(model: NgramModel, found: list[Match], count: int) -> tuple[Tokens, Floats]:
    """The likeliest token at each place, and its probability."""
    size = model.contexts.size
    # For the runs of the order below: their followers, as keys, and their likeliest token.
    keys, p = np.arange(size), np.exp(model.base[0], dtype=np.float64)
    top, top_p = p.argmax(keepdims=True), p.max(keepdims=True)
    tops, confidences = top.repeat(count), top_p.repeat(count)
    for level, places, run, context, parent in found:
        if not len(places):
            break
        lengths = level.bounds[context + 1] - level.bounds[context]
        entry, owner = (
            ranges(level.bounds[context], lengths),
            np.arange(len(context)).repeat(lengths),
        )
        token, backoff = level.token[entry], level.backoff[context]
        p = level.own[entry] + backoff[owner] * p[keys.searchsorted(parent[owner] * size + token)]
        keys = owner * size + token

        best = np.maximum.reduceat(p, lengths.cumsum() - lengths)
        leaders = np.flatnonzero(p == best[owner])
        leader = token[leaders[run_starts(owner[leaders])]]
        inherited = backoff * top_p[parent]
        top, top_p = np.where(best >= inherited, leader, top[parent]), np.maximum(best, inherited)
        tops[places], confidences[places] = top[run], top_p[run]
    return tops, confidences
