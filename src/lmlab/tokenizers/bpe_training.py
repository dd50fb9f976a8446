"""Learning BPE merges, with pair counts that are updated rather than recounted."""

from collections.abc import Iterable

import numpy as np

from lmlab.core.protocol import Tokens
from lmlab.tokenizers.bpe import BpeTokenizer, leftmost
from lmlab.tokenizers.chunks import Chunks, chunks_of

NO_PAIR = 0


class Segmentation:
    """The distinct chunks, in order of first appearance, as linked lists of tokens.

    A token lives at the place of its first byte. Each distinct pair of neighbours has a number:
    `pair[place]` is that of the pair that starts there, and `counts[number]` its frequency.
    """

    def __init__(self, chunks: Chunks, counts: Tokens) -> None:
        self.token, lengths = chunks.data.astype(np.int64), chunks.lengths
        self.weight = np.repeat(counts, lengths)
        places, ends = np.arange(len(self.token)), lengths.cumsum()
        self.before, self.after = places - 1, places + 1
        self.before[ends - lengths] = self.after[ends - 1] = -1
        self.pair = np.full(len(places), NO_PAIR, np.int32)
        self.counts = np.zeros(1, np.int64)
        self._count(places)

    def _count(self, places: Tokens) -> None:
        """Number and count the pairs that start at `places`, none of which was met before."""
        places = places[self.after[places] >= 0]
        keys = self.token[places] << 32 | self.token[self.after[places]]
        number = np.unique(keys, return_inverse=True)[1]
        self.pair[places] = len(self.counts) + number
        self.counts = np.append(self.counts, np.bincount(number, self.weight[places]).astype(int))

    def most_frequent(self) -> int:
        """The pair to merge next; of several, the one that is met first."""
        tied = self.counts == self.counts.max()
        if np.count_nonzero(tied) == 1:
            return int(tied.argmax())
        return int(self.pair[tied.take(self.pair).argmax()])

    def merge(self, number: int, new_token: int) -> tuple[int, int]:
        left = np.flatnonzero(self.pair == number)
        parts = int(self.token[left[0]]), int(self.token[self.after[left[0]]])
        if parts[0] == parts[1]:
            left = left[leftmost(np.append(False, self.after[left[:-1]] == left[1:]))]
        right, before = self.after[left], self.before[left]
        for broken in (left, right, before[before >= 0]):
            np.subtract.at(self.counts, self.pair[broken], self.weight[broken])
            self.pair[broken] = NO_PAIR
        self.counts[NO_PAIR] = 0

        self.token[left] = new_token
        beyond = self.after[left] = self.after[right]
        self.before[beyond[beyond >= 0]] = left[beyond >= 0]
        before = self.before[left]
        before = before[before >= 0]
        self._count(np.concatenate([left, before[self.token[before] != new_token]]))
        return parts


def _tally(blocks: Iterable[str]) -> tuple[Chunks, Tokens]:
    """The distinct chunks and how often each occurs: block by block, then over the blocks."""
    parts: list[tuple[Tokens, ...]] = [(np.zeros(0, np.uint8),) * 3]  # the text may be empty
    for distinct, index in map(Chunks.distinct, chunks_of(blocks)):
        parts.append((*distinct, np.bincount(index)))
    data, lengths, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, index = Chunks(data, lengths.astype(np.int64)).distinct()
    return distinct, np.bincount(index, counts).astype(int)


def train_bpe(blocks: Iterable[str], vocab_size: int, min_count: int = 1) -> BpeTokenizer:
    """Merge until the vocabulary has this size, or no pair occurs `min_count` times."""
    text = Segmentation(*_tally(blocks))
    merges: list[tuple[int, int]] = []
    while 256 + len(merges) < vocab_size and text.counts.max() >= min_count:
        merges.append(text.merge(text.most_frequent(), 256 + len(merges)))
    return BpeTokenizer(merges)
