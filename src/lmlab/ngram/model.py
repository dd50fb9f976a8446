"""Predicting from count tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lmlab.core.arrays import find, ranges
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.core.saved import Arrays
from lmlab.ngram.counts import Contexts
from lmlab.ngram.hashed import Hashed
from lmlab.tokenizers.batches import in_batches
lazy from lmlab.ngram.lookup import Lookup

TINY = 1e-37  # keeps a log finite where a discount took the whole count
HASHED_AT_ONCE = 1 << 17  # tokens, so that the arrays stay in the processor's cache
SORTED_AT_ONCE = 1 << 18  # the more there are, the more of them share a context


@dataclass(frozen=True)
class Level:
    """One order. Context i is followed by `token[bounds[i] : bounds[i + 1]]`."""

    context: Tokens
    backoff: Floats
    bounds: Tokens
    token: Tokens
    own: Floats

    def locate(self, index: Tokens, tokens: Tokens) -> tuple[Tokens, NDArray[np.bool_]]:
        """Each token's entry after its context, and whether it has one. By binary search."""
        entry = self.bounds[index].astype(np.int64)
        lengths = self.bounds[index + 1] - entry
        # Most contexts have few followers, so the first halvings are for the others alone.
        for few in (256, 16, 1):
            wide = np.flatnonzero(lengths > few)
            low, left, wanted = entry[wide], lengths[wide], tokens[wide]
            for _ in range(int((left.max(initial=1) - 1) // few).bit_length()):
                half = left >> 1
                low += half * (self.token[low + half] <= wanted)
                left -= half
            entry[wide], lengths[wide] = low, left
        return entry, self.token[entry] == tokens

    def refine(self, log_p: Floats, index: Tokens) -> None:
        """Turn the distributions after these contexts' suffixes into those after the contexts."""
        log_p += np.log(self.backoff[index, None])
        lengths = self.bounds[index + 1] - self.bounds[index]
        entry = ranges(self.bounds[index], lengths)
        place = np.repeat(np.arange(0, log_p.size, log_p.shape[1]), lengths) + self.token[entry]
        flat = log_p.ravel()  # a view: the rows are contiguous
        flat[place] = np.log(np.exp(flat[place]) + self.own[entry] + TINY)


@dataclass
class History:
    tokens: Tokens | None = None

    @property
    def nbytes(self) -> int:
        return 0 if self.tokens is None else self.tokens.nbytes

    def select(self, rows: Tokens) -> None:
        if self.tokens is not None:
            self.tokens = self.tokens[rows]


class NgramModel:
    context: int | None = None

    def __init__(self, arrays: Arrays, tokenizer: Tokenizer, primer: int) -> None:
        self.tokenizer, self.primer = tokenizer, primer
        self.levels = [
            Level(*(arrays[f"{order}.{field}"] for field in Level.__annotations__))
            for order in range(1, 1 + sum(name.endswith(".own") for name in arrays))
        ]
        tables = {int(n[6:]): table for n, table in arrays.items() if n.startswith("ranks.")}
        self.contexts = Contexts(len(tokenizer.pieces), tables)
        # The lowest order has one context, so its distribution is worked out once.
        self.base = np.full((1, len(tokenizer.pieces)), -np.log(len(tokenizer.pieces)), np.float32)
        for level in self.levels[:1]:
            level.refine(self.base, np.zeros(1, np.int64))
        self.hashed = Hashed(arrays, self.contexts.size) if "hashed.costs" in arrays else None

    def start(self) -> History:
        return History()

    def predict(
        self, tokens: Tokens, state: History | None = None, last: int | None = None
    ) -> Floats:
        last, size = last or tokens.shape[1], len(self.tokenizer.pieces)
        longest = max(len(self.levels) - 1, 0)
        if state is not None:
            if state.tokens is not None:
                tokens = np.concatenate([state.tokens, tokens], axis=1)
            state.tokens = tokens[:, max(tokens.shape[1] - longest, 0) :]
        codes = self.contexts.walk(tokens[:, -(last + longest) :], longest)

        # From the lowest order up, each distinct context refines the distribution of its suffix.
        log_p = np.empty((1 + longest * len(tokens) * last, size), np.float32)
        log_p[0], used = self.base, 1
        rows = np.zeros((len(tokens), last), np.int64)  # of `log_p`, for each prediction
        for level, code in list(zip(self.levels, codes, strict=False))[1:]:
            code = code[:, -last:]
            row = rows[:, -code.shape[1] :]
            distinct, which = np.unique(code, return_inverse=True)
            index, known = find(level.context, distinct)
            suffix = np.empty(len(distinct), np.int64)
            suffix[which] = row
            new = log_p[used : used + known.sum()]
            log_p[:used].take(suffix[known], 0, out=new, mode="clip")  # the default copies twice
            level.refine(new, index[known])
            np.copyto(row, (used - 1 + known.cumsum())[which], where=known[which])
            used += len(new)
        return log_p[rows]

    def sequence_bits(self, tokens: Tokens, bounds: Tokens) -> Floats:
        """Each token's bits, given those before it in its sequence, which the primer leads.

        Sequence i is `tokens[bounds[i] : bounds[i + 1]]`. A primer has 0 bits.
        """
        bits = np.zeros(len(tokens), np.float32)

        def batch(first: int, last: int) -> None:
            start, end = bounds[first], bounds[last]
            if self.hashed:
                bits[start + 1 : end] = self.hashed.bits(tokens[start:end])
            else:
                places = np.arange(start, end)
                reach = places - bounds[first:last].repeat(np.diff(bounds[first : last + 1]))
                bits[start:end] = -np.log2(Lookup(self, tokens, places, reach).likelihoods())

        in_batches(batch, bounds, HASHED_AT_ONCE if self.hashed else SORTED_AT_ONCE)
        bits[bounds[:-1]] = 0
        return bits
