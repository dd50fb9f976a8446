"""What the experts would have said at each place of the training text, from the text before it.

No place counts itself or a later one, so training on this is just like scoring a new
text. Training needs only the probability of the true next token, which is a ratio of two counts.
"""

import math
from mmap import ACCESS_COPY, mmap
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lmlab.core.protocol import Floats, Tokens
from lmlab.nets.counts.experts import CountsConfig, Grams, in_pieces, padded, sorted_grams


class TrainingCounts(NamedTuple):
    totals: Tensor  # (..., experts) the places that each expert keeps
    latest: Tensor  # (..., order) what followed the last time, or the vocabulary's size if nothing
    hits: Tensor  # (..., experts) those of the places that the true next token followed
    seen: Tensor  # the tokens; a window has `reach` earlier ones, or fillers, before its own
    rows: Tensor  # by place: its row of the first three, which only some places have
    reach: int
    filler: int

    def at(self, starts: Tensor, length: int) -> TrainingCounts:
        """From rows for the whole text to (windows, length, ...), reading it as a ring."""
        size, offsets = len(self.seen), torch.arange(-self.reach, length, device=starts.device)
        places = starts[:, None] % size + offsets
        # A window that runs on into the text's start must not have seen that start already.
        unseen = (places < 0) | ((places[:, -1:] >= size) & (offsets < 0))
        seen = self.seen[places % size].long().masked_fill(unseen, self.filler)
        rows = self.rows[places[:, self.reach :] % size]
        totals, latest, hits = self.totals[rows], self.latest[rows], self.hits[rows]
        return self._replace(totals=totals, latest=latest, hits=hits, seen=seen)


def _zeros(*shape: int) -> Floats:
    """In memory of their own, which goes back to the system before the trie needs its share."""
    memory = mmap(-1, max(4 * math.prod(shape), 1), access=ACCESS_COPY)
    return np.ndarray(shape, np.float32, memory)


class _Counter:
    """Fills in a row of each table for each wanted place."""

    def __init__(
        self, tokens: Tokens, vocab_size: int, config: CountsConfig, wanted: NDArray[np.bool_]
    ) -> None:
        self.config, self.nothing = config, vocab_size
        self.text = padded(tokens, vocab_size, config.longest)
        self.match_lengths = np.ones(len(self.text), np.uint8)  # no expert tells 0 from 1
        self.wanted = np.pad(wanted, (len(self.text) - 1 - len(wanted), 1))
        self.rows = self.wanted.cumsum(dtype=np.int32) - 1
        count = int(wanted.sum())
        self.totals, self.hits = _zeros(2, count, len(config.experts))
        self.latest = np.zeros((count, config.order), np.int32)
        for index, expert in enumerate(config.experts):
            if expert.order == 0:
                read = np.flatnonzero(self.wanted) - config.longest + 1
                self.totals[:, index] = read.clip(max=expert.lookback)

    def count(self, places: Tokens) -> None:
        """These are all the places of some tokens."""
        config, alike = self.config, np.zeros(len(places), np.int32)
        # A context with its follower is a longer gram. A follower alone is in other pieces too.
        _, *followed = sorted_grams(self.text, places + 1, alike, config.longest)
        for grams in followed:
            self.match_lengths[grams.places[grams.repeats]] += 1
        for order, grams in enumerate(followed[:-1], 1):
            self._tally(self.hits, order, grams, grams.places - 1)
        for order, grams in enumerate(sorted_grams(self.text, places, alike, config.order), 1):
            asked, rows = self._tally(self.totals, order, grams, grams.places)
            followers = self.text[grams.places[asked - 1] + 1]
            self.latest[rows, order - 1] = np.where(grams.repeats[asked], followers, self.nothing)
            if order == 1 and config.unigram_windows:
                self._tally(self.hits, 0, grams, grams.places - 1)

    def _tally(
        self, table: Floats, order: int, grams: Grams, places: Tokens
    ) -> tuple[Tokens, Tokens]:
        """Note at these places how many of each gram's earlier ones an order's experts keep.

        Gives the indices of the places that are wanted, and their rows.
        """
        asked = np.flatnonzero(self.wanted[places])
        rows, following = self.rows[places[asked]], self.match_lengths[places + 1]
        for index, expert in enumerate(self.config.experts):
            if expert.order == order:
                begin, end = grams.earlier(asked, expert.keeps(following), expert.lookback)
                table[rows, index] = end - begin
        return asked, rows


def training_counts(
    tokens: Tokens,
    vocab_size: int,
    config: CountsConfig,
    wanted: NDArray[np.bool_] | None = None,
    device: Any = "cpu",
) -> TrainingCounts:
    """`wanted` covers the end of `tokens` that is trained on, and says which places are read."""
    wanted = np.ones(len(tokens), bool) if wanted is None else wanted
    counter = _Counter(tokens, vocab_size, config, wanted)
    in_pieces(counter.count, counter.text, config.longest)
    by_place = tokens[-len(wanted) :], counter.rows[-len(wanted) - 1 : -1]
    tables = counter.totals, counter.latest, counter.hits, *by_place
    totals, latest, hits, seen, rows = (torch.from_numpy(table).to(device) for table in tables)
    return TrainingCounts(totals, latest, hits, seen, rows, config.reach, filler=vocab_size)
