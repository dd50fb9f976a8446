"""A model of sentences in the form that scores fastest: a hash table for each order.

A token's bits are those of the longest n-gram that ends in it, plus the backoffs of the longer
contexts, which it never followed. So that they need no summing, each n-gram keeps two costs:

    leaving   the bits of backing off from it as a context, all the way down to unigrams
    arriving  its last token's bits, less the `leaving` of its own context

Then a token costs `leaving` of the longest n-gram before it, plus `arriving` of its own.
"""

from itertools import count, takewhile

import numpy as np

from lmlab.core.protocol import Floats, Tokens
from lmlab.core.saved import Arrays
from lmlab.tokenizers.hashing import HashIndex, scrambled
lazy from lmlab.ngram.lookup import Lookup

ARRIVING, LEAVING = 0, 1  # the columns of the costs, whose first rows are those of the unigrams


def _hashes(row_before: Tokens, tokens: Tokens, size: int) -> Tokens:
    """An n-gram is known by its last token, and by the row that the rest of it has in the costs."""
    return scrambled(row_before * size + tokens)


def hashed_arrays(lookup: Lookup, tokens: Tokens, reach: Tokens) -> Arrays:
    """From a lookup of all the counted tokens, of which `reach[i]` are the context of token i."""
    size, arrays = lookup.size, {}
    costs = [np.zeros((size, 2), np.float32)]
    costs[0][:, ARRIVING] = -np.log2(lookup.unigram)
    row = tokens.astype(np.int64)  # of the n-gram that ends at each place
    met, examples = np.unique(tokens[:-1], return_index=True)  # a place for each n-gram
    leaving = np.zeros(len(tokens) + 1)  # from the context before each place
    for order, (p, backoff) in enumerate(lookup.by_order(), 2):
        leaving[:-1] = -np.log2(backoff)
        leaving[-1] = leaving[1]  # the text ends as it begins, between sentences
        costs[-1][met, LEAVING] = leaving[examples + 1]

        places = np.flatnonzero(reach >= order - 1)
        hashes = _hashes(row[places - 1], tokens[places], size)
        hashes, rank = np.unique(hashes, return_inverse=True)
        arrays[f"hashed.{order}"] = hashes
        row[places] = sum(map(len, costs)) + rank
        met, examples = np.arange(len(hashes)), np.empty(len(hashes), np.int64)
        examples[rank] = places
        # No context is as long as the top order's n-grams, so those leave as their suffixes do.
        arriving = -np.log2(p[examples]) - leaving[examples]
        costs.append(np.column_stack([arriving, leaving[examples + 1]]).astype(np.float32))
    return arrays | {"hashed.costs": np.concatenate(costs)}


class Hashed:
    def __init__(self, arrays: Arrays, size: int) -> None:
        names = takewhile(arrays.__contains__, (f"hashed.{order}" for order in count(2)))
        self.orders = [HashIndex(arrays[name]) for name in names]
        self.costs, self.size = arrays["hashed.costs"], size

    def bits(self, tokens: Tokens) -> Floats:
        """Of each token but the first. No n-gram reaches across the start of a sentence."""
        longest = tokens.astype(np.int64)  # the row of the longest n-gram that ends at each place
        places: Tokens = np.arange(1, len(tokens))
        before: Tokens = longest[:-1]  # the row of what precedes each place's token
        first_row = self.size
        for order in self.orders:
            found, row = order.find(_hashes(before, tokens.take(places), self.size))
            places, row = places.take(found), row + first_row
            longest[places] = row
            # A longer n-gram is worth seeking only where both of its halves were found.
            pairs = np.flatnonzero(places[1:] - places[:-1] == 1)
            places, before = places[1:].take(pairs), row.take(pairs)
            first_row += len(order.hashes) - 1
        costs = self.costs.take(longest, axis=0, mode="wrap")
        return costs[:-1, LEAVING] + costs[1:, ARRIVING]
