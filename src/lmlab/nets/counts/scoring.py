"""The experts on a new text, which is taken to follow the training text.

Each count has two parts: that of the training text comes from the tables, and that of the text
read so far from a list of its matching places. The training text's end is listed too, since it is
recent at first and then ceases to be.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from lmlab.core.arrays import find, ranges, run_starts
from lmlab.core.protocol import Floats, Tokens
from lmlab.nets.counts.experts import CountsConfig, Grams, SortedText, padded, sorted_grams
from lmlab.nets.counts.recency import recent_counts

UNMET = np.iinfo(np.int64).max  # the last key of each length, which stands for any other gram
MAX_MATCHES = 1 << 20  # that are listed at a time


class Tables:
    def __init__(self, tokens: Tokens, vocab_size: int, config: CountsConfig) -> None:
        self.config, self.vocab_size = config, vocab_size
        self.experts = [expert for expert in config.experts if expert.order]
        self.reach = max(config.reach, *(expert.lookback for expert in config.experts))
        self.tail = tokens[-(self.reach + config.longest) :]
        self.keys: list[Tokens] = []  # by length: the grams, sorted
        self.latest: list[Tokens] = []  # by length: each gram's last follower
        blocks: list[Any] = []  # by expert: (grams, vocabulary) counts
        # Of the places that are still recent: their row of `counts`, and for how long they stay so.
        recent_keys: list[Tokens] = [np.zeros(0, np.int64)]
        recent_followers: list[Tokens] = [np.zeros(0, np.uint8)]
        self.first_rows = np.zeros(len(self.experts), np.int64)
        whole = SortedText.of(tokens, vocab_size, config.longest)
        shorter = np.zeros(len(whole.text), np.int64)  # by place: the gram without its oldest token
        for length, grams in enumerate(whole.grams, 1):
            starts = run_starts(grams.group)
            places = grams.places[starts]
            keys = self._key(whole.text[places - length + 1], shorter[places])
            self.keys.append(np.append(keys, UNMET))
            shorter[grams.places] = grams.group
            if length > config.order:
                continue
            followers, lengths = whole.text[grams.places + 1], whole.match_lengths[grams.places + 1]
            last_followers = followers[np.roll(starts, -1) - 1]
            self.latest.append(np.concatenate([last_followers, [vocab_size]], dtype=np.int64))
            for expert in (each for each in self.experts if each.order == length):
                first_row = self.first_rows[len(blocks)] = sum(block.shape[0] for block in blocks)
                kept = expert.keeps(lengths) & (followers < vocab_size)  # the last place has none
                if expert.lookback:
                    age = len(whole.text) - 1 - grams.places  # when the first new token is read
                    kept &= age <= expert.lookback
                    time_left = expert.lookback - age[kept]
                    recent_keys.append(self._key(first_row + grams.group[kept], time_left))
                    recent_followers.append(followers[kept])
                    kept[:] = False
                entries = np.ones(kept.sum(), np.float32), (grams.group[kept], followers[kept])
                blocks.append(scipy.sparse.csr_array(entries, shape=(len(keys) + 1, vocab_size)))
        self.counts = scipy.sparse.vstack(blocks, "csr")
        self.totals = self.counts.sum(1)
        self.recent_keys = np.concatenate(recent_keys)
        self.recent_followers = np.concatenate(recent_followers)
        self.orders = np.array([expert.order for expert in self.experts])

    @staticmethod
    def _key(major: Tokens, minor: Tokens | int) -> Tokens:
        return (major.astype(np.int64) << 32) + minor

    def look_up(self, text: Tokens, places: Tokens) -> tuple[Tokens, Tokens, Tokens]:
        """For these places: the experts' rows of `counts`, latest followers, and match lengths."""
        gram, grams = np.zeros(len(places), np.int64), []
        lengths = np.zeros(len(places), np.uint8)
        for back, keys in enumerate(self.keys):
            index, met = find(keys, self._key(text[places - back], gram))
            gram = np.where(met, index, len(keys) - 1)
            grams.append(gram)
            lengths += met
        latest = np.array([table[gram] for table, gram in zip(self.latest, grams, strict=False)])
        return np.array(grams).T[:, self.orders - 1] + self.first_rows, latest.T, lengths

    def still_recent(self, rows: Tokens, position: Tokens) -> tuple[Tokens, Tokens]:
        """The spans of `recent_followers` that these rows' experts see from a new `position`."""
        first = self.recent_keys.searchsorted(self._key(rows, position))
        return first, self.recent_keys.searchsorted(self._key(rows + 1, 0))

    def weighted_sums(self, rows: Tokens, weights: Floats) -> Floats:
        """From (places, experts) of each to (places, vocabulary)."""
        kind = self.counts.indices.dtype  # or SciPy converts the whole table at each call
        ends = np.arange(0, rows.size + 1, rows.shape[1], dtype=kind)
        entries = weights.ravel(), rows.ravel().astype(kind), ends
        chosen = scipy.sparse.csr_array(entries, shape=(len(rows), self.counts.shape[0]))
        return (chosen @ self.counts).toarray()


class ScoringCounts:
    """Of the last `new` tokens in each row of `history`, whose `match_lengths` it fills in."""

    def __init__(self, tables: Tables, history: Tokens, match_lengths: Tokens, new: int) -> None:
        self.tables, self.shape = tables, (len(history), new, -1)
        self.history, longest = history, tables.config.longest
        text = padded(self._after(tables.tail[-longest:]), tables.vocab_size, longest)
        rows, width = np.arange(len(text))[:, None], text.shape[1]
        asked = (rows * width + np.arange(width - 1 - new, width - 1)).ravel()
        matches = self._sort(text, asked)

        self.rows, latest, lengths = tables.look_up(text.ravel(), asked)
        for length, (grams, own) in enumerate(matches, 1):
            repeats = grams.start[own] < own
            lengths[repeats & (lengths < length)] = length
            if length <= tables.config.order:
                latest[repeats, length - 1] = text.take(grams.places[own[repeats] - 1] + 1)
        match_lengths[:, -new:] = lengths.reshape(-1, new)
        self._list_followers(text, match_lengths, matches)

        totals = (self.listed.sum(2) + tables.totals[self.rows]).reshape(self.shape)
        read = len(tables.tail) + np.arange(history.shape[1] - new, history.shape[1]) + 1
        unigrams = np.minimum.outer(read, tables.config.unigram_windows)[None].repeat(len(text), 0)
        self.totals = torch.from_numpy(np.concatenate([totals, unigrams], 2, dtype=np.float32))
        self.latest = torch.from_numpy(latest.reshape(self.shape))

    def _after(self, tail: Tokens) -> Tokens:
        return np.hstack([np.broadcast_to(tail, (len(self.history), len(tail))), self.history])

    @property
    def seen(self) -> torch.Tensor:
        """The new tokens after `reach` earlier ones, or fillers."""
        length = self.tables.reach + self.shape[1]
        tokens = torch.from_numpy(self._after(self.tables.tail)[:, -length:].astype(np.int64))
        return F.pad(tokens, (length - tokens.shape[1], 0), value=self.tables.vocab_size)

    def _sort(self, text: Tokens, asked: Tokens) -> list[tuple[Grams, Tokens]]:
        """By length: the places that could match, sorted, and where the asked ones stand."""
        width = text.shape[1]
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
                    old = tables.still_recent(self.rows[:, index], position)
                    firsts[index, 0], ends[index, 0] = old
                kept = expert.keeps(following)
                first, end = grams.earlier(kept, expert.lookback)
                firsts[index, 1], ends[index, 1] = first[own] + offset, end[own] + offset
                followers.append(tokens[kept])
                offset += len(followers[-1])
        self.followers = np.concatenate(followers)
        self.firsts, self.listed = firsts.transpose(2, 0, 1), (ends - firsts).transpose(2, 0, 1)

    def _asked(self, table: NDArray[Any], last: int) -> NDArray[Any]:
        """The part (places, experts, ...) of a table that is of the `last` places of each row."""
        by_row = table.reshape(*self.shape[:2], *table.shape[1:])
        return by_row[:, -last:].reshape(-1, *table.shape[1:])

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
        sums = self.tables.weighted_sums(self._asked(self.rows, last), shares)
        for places, tokens, each in self._matches(shares, last):
            np.add.at(sums.ravel(), places * sums.shape[1] + tokens, each)
        return sum(self._unigrams(weights), sums.reshape(len(weights), last, -1))

    def weighted_hits(self, weights: Floats, targets: Tokens) -> Floats:
        """`weighted_counts` of just the `targets` (rows, last, 1)."""
        last, tabled = weights.shape[1], len(self.tables.experts)
        shares, wanted = weights[..., :tabled].reshape(-1, tabled), targets.ravel()
        hits = self.tables.counts[self._asked(self.rows, last).ravel(), wanted.repeat(tabled)]
        # In the order of `weighted_sums`, so that both round alike.
        sums = (hits.reshape(shares.shape) * shares).cumsum(1)[:, -1]
        for places, tokens, each in self._matches(shares, last):
            is_hit = tokens == wanted[places]
            np.add.at(sums, places[is_hit], each[is_hit])
        unigrams = (np.take_along_axis(each, targets, 2) for each in self._unigrams(weights))
        return sum(unigrams, sums.reshape(targets.shape))
