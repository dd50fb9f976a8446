"""A count model's predictions along a text, at a cost that the vocabulary's size does not set.

`NgramModel.predict` writes out every probability. But a score needs just one for each place,
which takes one search an order: `p = own + backoff * p`. The likeliest token takes little more, as
it either followed the context in training, or is the likeliest after the shorter context.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmlab.core.arrays import find, ranges, run_starts
from lmlab.core.protocol import Floats, Tokens
from lmlab.ngram.model import TINY, Level, NgramModel


class Match(NamedTuple):
    """The places whose context one order knows. Places with one context lie in a run."""

    level: Level
    rows: Tokens  # among the sorted places
    run: Tokens  # of each row
    context: Tokens  # of each run, as an index into the level
    parent: Tokens  # of each run: the run of its suffix, in the order below


def _by_context(tokens: Tokens, places: Tokens, size: int, longest: int) -> Tokens:
    """An order for the places in which their contexts rise, as far as one integer can tell."""
    token_bits, index_bits = size.bit_length(), len(places).bit_length()
    keys = np.zeros(len(places), np.int64)
    for back in range(1, 1 + min(longest, (63 - index_bits) // token_bits)):
        keys = keys << token_bits | tokens.take(places - back, mode="clip")
    return np.sort(keys << index_bits | np.arange(len(places))) & (1 << index_bits) - 1


class Lookup:
    """The contexts of some places in a text. That of `places[i]` has at most `reach[i]` tokens.

    The places are sorted by context, so each context is sought once, and near the one before.
    """

    def __init__(self, model: NgramModel, tokens: Tokens, places: Tokens, reach: Tokens) -> None:
        self.model, self.size = model, model.contexts.size
        self.unigram: Floats = np.exp(model.base[0], dtype=np.float64)
        self.order = _by_context(tokens, places, self.size, len(model.levels) - 1)
        self.targets = tokens.take(places[self.order]).astype(np.int32)
        self.matches = list(self._match(tokens, places[self.order], reach[self.order]))

    def _match(self, tokens: Tokens, places: Tokens, reach: Tokens) -> Iterator[Match]:
        """From order 2 up."""
        rows: Tokens = np.arange(len(places))
        run: Tokens = np.zeros(len(places), np.int64)
        codes: Tokens = np.zeros(1, np.int64)  # of each run's context
        for length, level in list(enumerate(self.model.levels))[1:]:
            if len(short := np.flatnonzero(reach[rows] < length)):
                rows, run = np.delete(rows, short), np.delete(run, short)
            code = codes[run] * self.size + tokens.take(places[rows] - length)
            if (code[1:] < code[:-1]).any():  # the first sort did not reach this far back
                order = code.argsort()
                code, rows, run = code[order], rows[order], run[order]
            starts = run_starts(code)
            codes = self.model.contexts.renumber(code[starts], length)
            context, found = find(level.context, codes)
            known = np.flatnonzero(found)
            lengths = np.diff(starts, append=len(code))[known]
            rows, parent = rows[ranges(starts[known], lengths)], run[starts[known]]
            run, codes = np.arange(len(known)).repeat(lengths), codes[known]
            if not len(rows):
                return
            yield Match(level, rows, run, context[known], parent)

    def _unsorted(self, values: NDArray[Any]) -> NDArray[Any]:
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def likelihoods(self) -> Floats:
        """The probability of the token at each place."""
        p = self.unigram.take(self.targets)
        for _ in self._refine(p):
            pass
        return self._unsorted(p)

    def by_order(self) -> Iterator[tuple[Floats, Floats]]:
        """From order 2 up: those probabilities so far, and the product of the backoffs so far."""
        p, backoff = self.unigram.take(self.targets), np.ones(len(self.targets))
        for level, rows, run, context, _ in self._refine(p):
            backoff[rows] *= level.backoff[context][run]
            yield self._unsorted(p), self._unsorted(backoff)

    def _refine(self, p: Floats) -> Iterator[Match]:
        """Bring the unigrams' probabilities up to each order in turn."""
        followed = np.ones(len(p), bool)  # what never followed a suffix follows no longer context
        for match in self.matches:
            level, rows, run, context, _ = match
            p[rows] *= level.backoff[context][run]
            hopeful = np.flatnonzero(followed[rows])
            rows = rows[hopeful]
            entry, found = level.locate(context[run[hopeful]], self.targets[rows])
            p[rows] += (level.own[entry] + TINY) * found
            followed[rows] = found
            yield match

    def top_predictions(self) -> tuple[Tokens, Floats]:
        """The likeliest token at each place, and its probability."""
        # For the runs of the order below: their followers, as keys, and their likeliest token.
        keys, p = np.arange(self.size), self.unigram
        top, top_p = p.argmax(keepdims=True), p.max(keepdims=True)
        tops, confidences = top.repeat(len(self.order)), top_p.repeat(len(self.order))
        for level, rows, run, context, parent in self.matches:
            lengths = level.bounds[context + 1] - level.bounds[context]
            entry = ranges(level.bounds[context], lengths)
            owner, token = np.arange(len(context)).repeat(lengths), level.token[entry]
            backoff, below = level.backoff[context], parent[owner] * self.size + token
            p = level.own[entry] + backoff[owner] * p[keys.searchsorted(below)]
            keys = owner * self.size + token

            best = np.maximum.reduceat(p, lengths.cumsum() - lengths)
            leaders = np.flatnonzero(p == best[owner])
            leader = token[leaders[run_starts(owner[leaders])]]  # the first of each run's
            inherited = backoff * top_p[parent]
            top = np.where(best >= inherited, leader, top[parent])
            top_p = np.maximum(best, inherited)
            tops[rows], confidences[rows] = top[run], top_p[run]
        return self._unsorted(tops), self._unsorted(confidences)
