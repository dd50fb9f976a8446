"""The n-grams of the training text, as a trie in four flat arrays that a file can hold.

A *node* is a gram, and its children are that gram with each token that has followed it. Nodes are
numbered from the shortest to the longest, so siblings are neighbours, and a sum over them is the
difference of two running totals. Most long grams occur once. Those have no children, since the
text itself says how they go on.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from lmlab.core.arrays import find, ranges, run_starts
from lmlab.core.protocol import Floats, Tokens
from lmlab.nets.counts.experts import in_pieces, padded

ROOT = -1  # the empty gram
ONCE = -2  # in place of a node, for a gram that occurs once
NEVER = -3
FEW_PLACES = 128  # for so few, sparse matrices take longer to set up than they save


class Nodes(NamedTuple):
    keys: Tokens  # parent * vocabulary size + last token, which puts them in order
    ends: Tokens  # the place where each last ends
    # Running totals from 0, which may wrap around and still have the right differences.
    counts: Tokens  # of its occurrences
    continuations: Tokens  # of the distinct tokens that it has come after


# It matches nothing, and gives even an empty text a node for a search to end on.
LAST = Nodes(np.array([np.iinfo(np.int64).max]), *np.zeros((3, 1), np.uint32))


class Found(NamedTuple):
    """Some grams."""

    node: Tokens  # or ONCE, or NEVER
    end: Tokens  # the place where each last ends, or NEVER


def _levels(text: Tokens, vocab_size: int, longest: int, places: Tokens) -> list[Nodes]:
    """By length, the grams that start at these places: numbered from 0, and not yet totalled."""
    places = places[text[places - 1].argsort(kind="stable")]  # so equal ones stay neighbours
    before, parents, levels = text[places - 1], np.full(len(places), ROOT), []
    for ahead in range(longest):
        tokens = text[places + ahead]
        inside = np.flatnonzero(tokens < vocab_size)
        keys = parents[inside] * vocab_size + tokens[inside]
        order = keys.argsort(kind="stable")
        keys, places, before = keys[order], places[inside[order]], before[inside[order]]
        starts = run_starts(keys)
        counts = np.diff(starts, append=len(keys))
        is_new = np.zeros(len(keys), bool)
        is_new[starts] = is_new[run_starts(before)] = True
        ends = np.maximum.reduceat(places, starts) + ahead - 1  # less the padding
        columns = ends, counts, np.add.reduceat(is_new, starts)
        levels.append(Nodes(keys[starts], *(column.astype(np.uint32) for column in columns)))

        parents = np.arange(len(starts)).repeat(counts)
        repeated = np.flatnonzero(counts[parents] > 1)
        places, before, parents = places[repeated], before[repeated], parents[repeated]
    return levels


def count_nodes(tokens: Tokens, vocab_size: int, longest: int) -> Nodes:
    text = padded(tokens, vocab_size, 1)
    pieces = in_pieces(partial(_levels, text, vocab_size, longest), text, 1)
    parts = [piece[length] for length in range(longest) for piece in pieces]
    firsts = np.cumsum([0, *(len(part.keys) for part in parts)])
    for part, first_parent in zip(parts[len(pieces) :], firsts, strict=False):
        part.keys[:] += first_parent * vocab_size
    keys, ends, counts, continuations = zip(*parts, LAST, strict=True)
    totals = _running_total(counts), _running_total(continuations)
    return Nodes(np.concatenate(keys), np.concatenate(ends), *totals)


def _running_total(parts: tuple[Tokens, ...]) -> Tokens:
    joined = np.concatenate([np.zeros(1, np.uint32), *parts])
    return np.cumsum(joined, out=joined)


@dataclass(frozen=True)
class Trie:
    """Where it gives counts, their last axis is for the experts `first`, `wider` and `again`."""

    text: Tokens
    vocab_size: int
    nodes: Nodes

    def follower(self, grams: Found) -> Tokens:
        """What followed the last time, or the vocabulary's size if nothing."""
        has_one = (grams.node != NEVER) & (grams.end + 1 < len(self.text))
        followers = np.full(has_one.shape, self.vocab_size)
        followers[has_one] = self.text[grams.end[has_one] + 1]
        return followers

    def _child(self, parents: Tokens, tokens: Tokens) -> tuple[Tokens, Tokens]:
        """Its number, and how often it occurs, which is 0 if there is no such child."""
        keys, counts = parents * self.vocab_size + tokens, self.nodes.counts
        node, exists = find(self.nodes.keys, keys)
        return node, (counts[node + 1] - counts[node]) * (exists & (tokens < self.vocab_size))

    def extended(self, grams: Found, tokens: Tokens) -> Found:
        """Each gram, with a token after it."""
        node, end = np.full((2, *tokens.shape), NEVER)
        if (once := grams.node == ONCE).any():
            goes_on = once & (grams.end + 1 < len(self.text))
            goes_on &= self.text.take(grams.end + 1, mode="clip") == tokens
            node[goes_on], end[goes_on] = ONCE, grams.end[goes_on] + 1
        branches = grams.node >= ROOT
        child, count = self._child(grams.node[branches], tokens[branches])
        node[branches] = np.where(count > 1, child, np.where(count, ONCE, NEVER))
        end[branches] = np.where(count, self.nodes.ends[child].astype(int), NEVER)
        return Found(node, end)

    def look_up(self, text: Tokens, longest: int) -> list[Found]:
        """The grams of 1, 2, ... tokens that end at each place of `text[:, longest - 1 :]`."""
        grams, levels = Found(*np.full((2, *text.shape), ROOT)), []
        for ahead in range(longest):
            node, end = self.extended(grams, text[:, ahead:])
            first = longest - 1 - ahead
            levels.append(Found(node[:, first:], end[:, first:]))
            grams = Found(node[:, :-1], end[:, :-1])
        return levels

    def _children(self, parents: Tokens) -> tuple[Tokens, Tokens]:
        first, end = self.nodes.keys.searchsorted(
            np.stack([parents, parents + 1]) * self.vocab_size
        )
        return first, np.where(parents < 0, first, end)

    def _by_expert(self, first: Tokens, end: Tokens) -> Floats:
        """Of each span of siblings. A gram's first occurrence is its first continuation too."""
        distinct = end - first
        continuations = self.nodes.continuations[end] - self.nodes.continuations[first]
        counts = self.nodes.counts[end] - self.nodes.counts[first]
        experts = distinct, continuations - distinct, counts - continuations
        return np.stack(experts, -1, dtype=np.float32)

    def _only_follower(self, grams: Found) -> Tokens:
        return np.where(grams.node == ONCE, self.follower(grams), self.vocab_size)

    def totals(self, grams: Found) -> Floats:
        """Of all that followed these grams."""
        totals = self._by_expert(*self._children(grams.node))
        totals[..., 0] += self._only_follower(grams) < self.vocab_size
        return totals

    def hits(self, grams: Found, tokens: Tokens) -> Floats:
        """Of just these followers."""
        child, count = self._child(grams.node, tokens)
        hits = self._by_expert(child, child + (count > 0))
        hits[..., 0] += self._only_follower(grams) == tokens
        return hits

    def weighted_sums(self, grams: Found, weights: Floats) -> Floats:
        """From grams (places, order) and weights (places, order, 3) to (places, vocabulary)."""
        add_up = self._sums_by_place if len(weights) <= FEW_PLACES else self._sums_by_parent
        sums = add_up(grams.node.ravel(), weights)
        only = self._only_follower(grams)
        place, order = (only < self.vocab_size).nonzero()
        np.add.at(sums, (place, only[place, order]), weights[place, order, 0])
        return sums

    def _followers(self, parents: Tokens) -> tuple[Tokens, Tokens, Floats]:
        """How many children each parent has, and all their last tokens and counts."""
        first, end = self._children(parents)
        children = ranges(first, end - first)
        tokens = self.nodes.keys[children] % self.vocab_size
        return end - first, tokens, self._by_expert(children, children + 1)

    def _sums_by_place(self, parents: Tokens, weights: Floats) -> Floats:
        sizes, tokens, counts = self._followers(parents)
        places = np.arange(len(weights)).repeat(weights.shape[1]).repeat(sizes)
        weighted = np.einsum("ce,ce->c", counts, weights.reshape(-1, 3).repeat(sizes, 0))
        sums = np.zeros((len(weights), self.vocab_size), np.float32)
        np.add.at(sums.ravel(), places * self.vocab_size + tokens, weighted)
        return sums

    def _sums_by_parent(self, parents: Tokens, weights: Floats) -> Floats:
        """The same from a table with a row for each expert and distinct parent."""
        parents, row = np.unique(parents, return_inverse=True)
        sizes, tokens, counts = self._followers(parents)
        table = _sparse(counts.T.ravel(), np.tile(tokens, 3), np.tile(sizes, 3), self.vocab_size)
        table.eliminate_zeros()
        rows = row[:, None] + len(parents) * np.arange(3)
        row_sizes = np.full(len(weights), weights[0].size)
        chosen = _sparse(weights.ravel(), rows.ravel(), row_sizes, table.shape[0])
        return (chosen @ table).toarray()


def _sparse(values: Floats, columns: Tokens, row_sizes: Tokens, width: int) -> Any:
    entries = values, columns, np.cumulative_sum(row_sizes, include_initial=True)
    return scipy.sparse.csr_array(entries, shape=(len(row_sizes), width))
