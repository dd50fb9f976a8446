"""The experts on a new text, which is taken to follow the training text.

Each count has two parts: that of the training text comes from the tables, and that of the text
read so far from a list of its matching places.
"""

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
        blocks = []  # by expert: (grams, vocabulary) counts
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
                # What is recent is read from the tail, and the last place has no follower.
                kept = expert.keeps(lengths) & (followers < vocab_size) & (not expert.lookback)
                entries = np.ones(kept.sum(), np.float32), (grams.group[kept], followers[kept])
                blocks.append(scipy.sparse.csr_array(entries, shape=(len(keys) + 1, vocab_size)))
        self.counts = scipy.sparse.vstack(blocks, "csr")
        self.totals = self.counts.sum(1)
        self.first_rows = np.cumsum([0, *(block.shape[0] for block in blocks[:-1])])
        self.orders = np.array([expert.order for expert in self.experts])

    @staticmethod
    def _key(oldest: Tokens, shorter: Tokens) -> Tokens:
        return (oldest.astype(np.int64) << 32) + shorter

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
        tails = np.broadcast_to(tables.tail, (len(history), len(tables.tail)))
        self.recent = np.concatenate([tails, history], 1, dtype=tables.tail.dtype, casting="unsafe")
        text = padded(self.recent, tables.vocab_size, tables.config.longest)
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

        totals = (self.listed + tables.totals[self.rows]).reshape(self.shape)
        read = np.arange(self.recent.shape[1] - new, self.recent.shape[1]) + 1
        unigrams = np.minimum.outer(read, tables.config.unigram_windows)[None].repeat(len(text), 0)
        self.totals = torch.from_numpy(np.concatenate([totals, unigrams], 2, dtype=np.float32))
        self.latest = torch.from_numpy(latest.reshape(self.shape))

    @property
    def seen(self) -> torch.Tensor:
        """The new tokens after `reach` earlier ones, or fillers."""
        length = self.tables.reach + self.shape[1]
        tokens = torch.from_numpy(self.recent[:, -length:].astype(np.int64))
        return F.pad(tokens, (length - tokens.shape[1], 0), value=self.tables.vocab_size)

    def _sort(self, text: Tokens, asked: Tokens) -> list[tuple[Grams, Tokens]]:
        """By length: the places that could match, sorted, and where the asked ones stand."""
        width = text.shape[1]
        is_asked = np.zeros((len(text), self.tables.vocab_size + 1), bool)
        is_asked[asked // width, text.take(asked)] = True
        places = np.flatnonzero([met.take(row) for met, row in zip(is_asked, text, strict=True)])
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
        """For each asked place and expert: `listed` tokens of `followers`, from `firsts` on."""
        begin = text.shape[1] - 1 - match_lengths.shape[1]  # the column of the history's start
        lengths = np.zeros(text.shape, np.uint8)
        lengths[:, begin:-1] = match_lengths
        followers, firsts, ends, offset = [], [], [], 0
        for order, experts in groupby(self.tables.experts, lambda expert: expert.order):
            grams, own = matches[order - 1]
            after = grams.places + 1
            tokens, following = text.take(after), lengths.take(after)
            not_in_tables = after % text.shape[1] >= begin
            for expert in experts:
                kept = expert.keeps(following) & (not_in_tables | bool(expert.lookback))
                first, end = grams.earlier(kept, expert.lookback)
                followers.append(tokens[kept])
                firsts.append(first[own] + offset)
                ends.append(end[own] + offset)
                offset += len(followers[-1])
        self.followers, self.firsts = np.concatenate(followers), np.array(firsts).T
        self.listed = np.array(ends).T - self.firsts

    def weighted_counts(self, weights: Floats) -> Floats:
        """From weights (rows, last, experts) to the sum of the counts (rows, last, vocabulary)."""
        last, tabled = weights.shape[1], len(self.tables.experts)

        def asked(table: NDArray[Any]) -> NDArray[Any]:
            by_row = table.reshape(len(weights), -1, table.shape[-1])
            return by_row[:, -last:, :tabled].reshape(-1, tabled)

        rows, firsts, listed, shares = map(asked, (self.rows, self.firsts, self.listed, weights))
        sums, per_place = self.tables.weighted_sums(rows, shares), listed.sum(1)
        size = max(MAX_MATCHES // max(per_place.max(), 1), 1)
        for part in (slice(start, start + size) for start in range(0, len(rows), size)):
            tokens = self.followers[ranges(firsts[part].ravel(), listed[part].ravel())]
            cells = np.arange(0, sums[part].size, sums.shape[1]).repeat(per_place[part]) + tokens
            np.add.at(sums[part].ravel(), cells, shares[part].repeat(listed[part].ravel()))
        sums = sums.reshape(len(weights), last, -1)
        for index, lookback in enumerate(self.tables.config.unigram_windows, tabled):
            ones = torch.ones(len(weights), last, 1)
            with torch.autocast("cpu", enabled=False):  # bf16 cannot count past 256
                counts = recent_counts(ones, self.seen, [lookback], sums.shape[2]).numpy()
            sums += np.multiply(counts, weights[..., index, None], out=counts)
        return sums
