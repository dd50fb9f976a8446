"""What the experts would have said at each place of the training text, from the text before it.

No place counts itself or a later one, so training on this is just like scoring a new
text. Training needs only the probability of the true next token, which is a ratio of two counts.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lmlab.core.protocol import Tokens
from lmlab.nets.counts.experts import CountsConfig, SortedText


class TrainingCounts(NamedTuple):
    totals: Tensor  # (..., experts) the places that each expert keeps
    latest: Tensor  # (..., order) what followed the last time, or the vocabulary's size if nothing
    hits: Tensor  # (..., experts) those of the places that the true next token followed
    seen: Tensor  # the tokens; a window has `reach` earlier ones, or fillers, before its own
    reach: int
    filler: int

    def at(self, starts: Tensor, length: int) -> TrainingCounts:
        """From rows for the whole text to (windows, length, ...), reading it as a ring."""
        size, offsets = len(self.seen), torch.arange(-self.reach, length, device=starts.device)
        places = starts[:, None] % size + offsets
        # A window that runs on into the text's start must not have seen that start already.
        unseen = (places < 0) | ((places[:, -1:] >= size) & (offsets < 0))
        seen = self.seen[places % size].long().masked_fill(unseen, self.filler)
        places = places[:, self.reach :] % size
        totals, latest, hits = self.totals[places], self.latest[places], self.hits[places]
        return self._replace(totals=totals, latest=latest, hits=hits, seen=seen)


def training_counts(
    tokens: Tokens, vocab_size: int, config: CountsConfig, first: int = 0, device: Any = "cpu"
) -> TrainingCounts:
    """For the places from `first` on."""
    text, experts = SortedText.of(tokens, vocab_size, config.longest), config.experts
    totals, hits = np.zeros((2, len(experts), len(text.text)), np.float32)
    latest = np.zeros((config.order, len(text.text)), np.int32)

    def count(length: int) -> None:
        grams = text.grams[length - 1]
        own, following = text.match_lengths[grams.places], text.match_lengths[grams.places + 1]
        for index, expert in enumerate(experts):
            if expert.order == length:
                begin, end = grams.earlier(expert.keeps(following), expert.lookback)
                totals[index][grams.places] = end - begin
            elif expert.order == length - 1:  # a context with its follower is a longer gram
                begin, end = grams.earlier(expert.keeps(own), expert.lookback)
                hits[index][grams.places - 1] = end - begin
        if length <= config.order:
            followers = np.roll(text.text[grams.places + 1], 1)
            latest[length - 1][grams.places] = np.where(grams.repeats, followers, vocab_size)

    for index, expert in enumerate(experts):
        if expert.order == 0:
            read = np.arange(1, len(tokens) + 1)
            totals[index, config.longest : -1] = read.clip(max=expert.lookback)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(count, range(1, config.order + 2)))

    def by_place(table: NDArray[Any]) -> Tensor:
        return torch.from_numpy(table[:, config.longest + first : -1].T).to(device)

    seen = torch.from_numpy(tokens[first:].astype(np.int32)).to(device)
    tables = by_place(totals), by_place(latest), by_place(hits)
    return TrainingCounts(*tables, seen, config.reach, filler=vocab_size)
