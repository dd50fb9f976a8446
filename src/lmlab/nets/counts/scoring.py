"""The experts on a new text, which is taken to follow the training text.

Each count has two parts: that of the training text comes from the tables, and that of the text
read so far from a list of its matching places. The training text's end is listed too, since it is
recent at first and then ceases to be.
"""

from collections.abc import Iterator
from copy import copy
from itertools import groupby
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from lmlab.core.arrays import ranges
from lmlab.core.protocol import Floats, Tokens
from lmlab.nets.counts.experts import CountsConfig, Grams, padded, sorted_grams
from lmlab.nets.counts.recency import recent_counts
from lmlab.nets.counts.trie import NEVER, Found, Nodes, Trie, count_nodes

MAX_MATCHES = 1 << 20  # that are listed at a time


class Tables:
    """What is known of the training text. `nodes` are those of its trie, if they are at hand."""

    def __init__(
        self, tokens: Tokens, vocab_size: int, config: CountsConfig, nodes: Nodes | None = None
    ) -> None:
        self.config, self.vocab_size = config, vocab_size
        nodes = nodes or count_nodes(tokens, vocab_size, config.longest)
        self.trie = Trie(tokens, vocab_size, nodes)
        self.experts = [expert for expert in config.experts if expert.order]
        self.in_trie = [index for index, each in enumerate(self.experts) if not each.lookback]
        self.reach = max(config.reach, *(expert.lookback for expert in config.experts))
        self.tail = tokens[-(self.reach + config.longest) :]
        self._list_recent()

    def with_tail(self, tail: Tokens) -> Tables:
        """The same counts, with these tokens as the recent ones."""
        other = copy(self)
        other.tail = tail
        other._list_recent()
        return other

    def _list_recent(self) -> None:
        """The places that are still recent: by expert and gram, and for how long they stay so."""
        longest = self.config.order + 1
        grams = self.trie.look_up(padded(self.tail[None], self.vocab_size, longest - 1), longest)
        followers = self.tail[1:]  # the last place has none
        age = np.arange(len(self.tail), 1, -1)  # when the first new token is read
        keys, kept_followers = [], []
        for index, expert in enumerate(self.experts):
            end, followed = grams[expert.order - 1].end[0, :-2], grams[expert.order].end[0, 1:-1]
            # Across a seam in the tail, a gram and its follower may not be in the text.
            kept = (age <= expert.lookback) & (followed != NEVER)
            keys.append(self._key(index, end[kept], expert.lookback - age[kept]))
            kept_followers.append(followers[kept])
        in_order = np.concatenate(keys).argsort(kind="stable")
        self.recent_keys = np.concatenate(keys)[in_order]
        self.recent_followers = np.concatenate(kept_followers)[in_order]

    def _key(self, expert: int, end: Tokens, time: Tokens | int) -> Tokens:
        """A gram is known by the place where it last ends."""
        return (end * len(self.experts) + expert) * (self.reach + 1) + time

    def still_recent(self, expert: int, grams: Found, position: Tokens) -> tuple[Tokens, Tokens]:
        """The spans of `recent_followers` that an expert sees for grams at a new `position`."""
        end = grams.end[:, self.experts[expert].order - 1]
        first = self.recent_keys.searchsorted(self._key(expert, end, position.clip(max=self.reach)))
        return first, self.recent_keys.searchsorted(self._key(expert, end, self.reach))


class ScoringCounts:
    """Of the `last` tokens in each row of `history`. It fills in the `new` ones' match lengths."""

    def __init__(
        self, tables: Tables, history: Tokens, match_lengths: Tokens, new: int, last: int
    ) -> None:
        self.tables, self.shape = tables, (len(history), last, -1)
        self.history, order, longest = history, tables.config.order, tables.config.longest
        text = padded(self._after(tables.tail[-longest:]), tables.vocab_size, longest)
        matches = self._sort(text, new)

        found = tables.trie.look_up(text[:, -longest - new : -1], longest)
        lengths = np.sum([each.node != NEVER for each in found], 0)
        for length, (grams, own) in enumerate(matches, 1):
            lengths = np.maximum(lengths, length * (grams.start[own] < own))
        match_lengths[:, -new:] = lengths

        asked = np.array([np.array(each)[..., -last:] for each in found[:order]])
        self.grams = Found(*np.moveaxis(asked, 0, -1).reshape(2, -1, order))
        matches = [(grams, own[:, -last:].ravel()) for grams, own in matches[:order]]
        latest = tables.trie.follower(self.grams)
        for column, (grams, own) in zip(latest.T, matches, strict=True):
            repeats = grams.start[own] < own
            column[repeats] = text.take(grams.places[own[repeats] - 1] + 1)
        self._list_followers(text, match_lengths, matches)

        totals = (self.listed[..., 0] + self.listed[..., 1]).astype(np.float32)
        totals[:, tables.in_trie] += tables.trie.totals(self.grams).reshape(len(totals), -1)
        totals = totals.reshape(self.shape)
        read = len(tables.tail) + np.arange(history.shape[1] - last, history.shape[1]) + 1
        unigrams = np.minimum.outer(read, tables.config.unigram_windows)[None].repeat(len(text), 0)
        self.totals = torch.from_numpy(np.concatenate([totals, unigrams], 2, dtype=np.float32))
        self.latest = torch.from_numpy(latest.reshape(self.shape))

    def _after(self, tail: Tokens) -> Tokens:
        return np.hstack([np.broadcast_to(tail, (len(self.history), len(tail))), self.history])

    @property
    def seen(self) -> torch.Tensor:
        """The last tokens after `reach` earlier ones, or fillers."""
        length = self.tables.reach + self.shape[1]
        tokens = torch.from_numpy(self._after(self.tables.tail)[:, -length:].astype(np.int64))
        return F.pad(tokens, (length - tokens.shape[1], 0), value=self.tables.vocab_size)

    def _sort(self, text: Tokens, new: int) -> list[tuple[Grams, Tokens]]:
        """By length: the places that could match, sorted, and where the (rows, new) ones stand."""
        width = text.shape[1]
        asked = np.arange(len(text))[:, None] * width + np.arange(width - 1 - new, width - 1)
        is_asked = np.zeros((len(text), self.tables.vocab_size + 1), bool)
        is_asked[asked // width, text.take(asked)] = True
        could_match = np.take_along_axis(is_asked, text, 1)
        could_match[:, : -2 - self.history.shape[1]] = False  # the tables have what followed these
        places = np.flatnonzero(could_match)
        index = np.empty(text.size, np.int32)
        matches: list[tuple[Grams, Tokens]] = []
        for grams in sorted_grams(
            text.ravel(), places, places // width, self.tables.config.longest
        ):
            index[grams.places] = np.arange(len(places))
            matches.append((grams, index[asked]))
        return matches

    def _list_followers(
        self, text: Tokens, match_lengths: Tokens, matches: list[tuple[Grams, Tokens]]
    ) -> None:
        """For each asked place and expert, two spans of `followers`: `listed` from `firsts` on.

        One is of the training text's end, and one of the new text.
        """
        begin = text.shape[1] - 1 - match_lengths.shape[1]  # the column of the history's start
        lengths = np.zeros(text.shape, np.uint8)
        lengths[:, begin:-1] = match_lengths
        tables, time = self.tables, self.history.shape[1]
        position = np.tile(np.arange(time - self.shape[1], time), len(text))
        followers, offset = [tables.recent_followers], len(tables.recent_followers)
        firsts, ends = np.zeros((2, len(tables.experts), 2, len(position)), np.int32)
        for order, experts in groupby(enumerate(tables.experts), lambda each: each[1].order):
            grams, own = matches[order - 1]
            tokens, following = text.take(grams.places + 1), lengths.take(grams.places + 1)
            for index, expert in experts:
                if expert.lookback:
                    old = tables.still_recent(index, self.grams, position)
                    firsts[index, 0], ends[index, 0] = old
                kept = expert.keeps(following)
                first, end = grams.earlier(own, kept, expert.lookback)
                firsts[index, 1], ends[index, 1] = first + offset, end + offset
                followers.append(tokens[kept])
                offset += len(followers[-1])
        self.followers = np.concatenate(followers, dtype=text.dtype, casting="unsafe")
        self.firsts, self.listed = firsts.transpose(2, 0, 1), (ends - firsts).transpose(2, 0, 1)

    def _asked(self, table: NDArray[Any], last: int) -> NDArray[Any]:
        """The part (places, experts, ...) of a table that is of the `last` places of each row."""
        by_row = table.reshape(*self.shape[:2], *table.shape[1:])
        return by_row[:, -last:].reshape(-1, *table.shape[1:])

    def _for_trie(self, shares: Floats, last: int) -> tuple[Found, Floats]:
        """The grams (places, order) that are asked about, and their experts' shares."""
        grams = Found(*(self._asked(each, last) for each in self.grams))
        return grams, shares[:, self.tables.in_trie].reshape(*grams.node.shape, -1)

    def _matches(self, shares: Floats, last: int) -> Iterator[tuple[Tokens, Tokens, Floats]]:
        """Some of the listed followers at a time: the place that asked, the token, its weight."""
        firsts, listed = self._asked(self.firsts, last), self._asked(self.listed, last)
        size = max(MAX_MATCHES // max(listed.sum((1, 2)).max(), 1), 1)
        for start in range(0, len(listed), size):
            place, expert, span = listed[start : start + size].nonzero()
            place += start
            lengths = listed[place, expert, span]
            tokens = self.followers[ranges(firsts[place, expert, span], lengths)]
            yield place.repeat(lengths), tokens, shares[place, expert].repeat(lengths)

    def _listed_hits(self, wanted: Tokens, last: int) -> Floats:
        """How often each place's wanted token is in each of its spans of `followers`."""
        firsts, listed = self._asked(self.firsts, last), self._asked(self.listed, last)
        size, order = len(self.followers), self.followers.argsort(kind="stable")
        by_token = self.followers[order].astype(np.int64) * size + order
        spans = listed.nonzero()
        first = wanted[spans[0]] * size + firsts[spans]
        hits = np.zeros(listed.shape, np.float32)
        hits[spans] = by_token.searchsorted(first + listed[spans]) - by_token.searchsorted(first)
        return hits

    def _unigrams(self, weights: Floats) -> Iterator[Floats]:
        """The weighted counts (rows, last, vocabulary) of each expert of order 0."""
        tables, ones = self.tables, torch.ones(*weights.shape[:2], 1)
        for index, lookback in enumerate(tables.config.unigram_windows, len(tables.experts)):
            with torch.autocast("cpu", enabled=False):  # bf16 cannot count past 256
                counts = recent_counts(ones, self.seen, [lookback], tables.vocab_size).numpy()
            yield np.multiply(counts, weights[..., index, None], out=counts)

    def weighted_counts(self, weights: Floats) -> Floats:
        """From weights (rows, last, experts) to the sum of the counts (rows, last, vocabulary)."""
        last, tabled = weights.shape[1], len(self.tables.experts)
        shares = weights[..., :tabled].reshape(-1, tabled)
        sums = self.tables.trie.weighted_sums(*self._for_trie(shares, last))
        for places, tokens, each in self._matches(shares, last):
            np.add.at(sums.ravel(), places * sums.shape[1] + tokens, each)
        return sum(self._unigrams(weights), sums.reshape(len(weights), last, -1))

    def weighted_hits(self, weights: Floats, targets: Tokens) -> Floats:
        """`weighted_counts` of just the `targets` (rows, last, 1)."""
        last, tabled = weights.shape[1], len(self.tables.experts)
        shares, wanted = weights[..., :tabled].reshape(-1, tabled), targets.ravel()
        grams, by_order = self._for_trie(shares, last)
        sums = np.einsum("poe,poe->p", self.tables.trie.hits(grams, wanted[:, None]), by_order)
        sums += np.einsum("pes,pe->p", self._listed_hits(wanted, last), shares)
        unigrams = (np.take_along_axis(each, targets, 2) for each in self._unigrams(weights))
        return sum(unigrams, sums.reshape(targets.shape))
