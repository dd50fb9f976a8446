"""Learning BPE merges.

BPE starts from bytes, and again and again makes one token of the most frequent pair of neighbours.
Written plainly, it counts every pair afresh for each merge: read `recounting_bpe` in
tests/test_tokenizers.py first. This file gives the same merges faster, by three ideas. Each
distinct chunk is kept once, with its count as a weight. A merge changes only the pairs beside it,
so counts are updated in place. And the best few pairs seldom touch, so one round of array
operations merges them all.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.arrays import ranges, run_starts
from lmlab.core.files import stored_blocks
from lmlab.core.protocol import Tokens
from lmlab.tokenizers.bpe import CUTTERS, BpeTokenizer, ChunkRule
from lmlab.tokenizers.chunks import Chunks
from lmlab.tokenizers.merges import MAX_TOKENS, Segmentation
from lmlab.tokenizers.registry import TokenizerConfig

NO_PAIR = 0
ONCE = 1 << 32  # what one occurrence adds to a pair's score; above any place
SHORTLIST = 16  # pairs looked at in a round, of which about half are merged
SAMPLES = 64  # of a long text
VocabSize = Annotated[int, Field(ge=256, le=MAX_TOKENS)]


class BpeConfig(TokenizerConfig):
    kind: Literal["bpe"]
    vocab_size: VocabSize
    min_count: PositiveInt = 1  # so that a short text does not get tokens too rare to learn
    max_bytes: int = Field(default=4_000_000, ge=1000)  # read of a longer text, in even samples
    chunks: ChunkRule = "lmlab"  # llama.cpp needs "gpt2"

    def build(self, train: Path, alphabet: str = "") -> BpeTokenizer:
        whole = train.stat().st_size <= self.max_bytes
        blocks = stored_blocks(train) if whole else _samples(train, self.max_bytes)
        return train_bpe(blocks, self.vocab_size, self.min_count, self.chunks)


def _samples(path: Path, total: int) -> Iterator[str]:
    """`total` bytes from places spread over a file, less the characters that they cut."""
    text = np.memmap(path, mode="r")
    for start in np.arange(SAMPLES) * len(text) // SAMPLES:
        yield text[start : start + total // SAMPLES].tobytes().decode(errors="ignore")


class Pairs:
    """The pairs of neighbouring tokens in the distinct chunks, each with a number.

    `number[place]` is that of the pair that starts there. Pair n arose all at once, at
    `places[edges[n] : edges[n + 1]]`, and can only lose places. Its `score` is `ONCE` times its
    count, less its `first` place when last looked at, so that a tie goes to the pair met first.
    """

    def __init__(self, chunks: Chunks, counts: Tokens) -> None:
        self.text, size = Segmentation(chunks), len(chunks.data)
        self.weight = np.repeat(counts * ONCE, np.diff(chunks.edges))
        self.number, self.numbered = np.full(size, NO_PAIR), 1
        # Each token that is merged away leaves at most two new pairs.
        self.places, self.edges, self.score, self.first = np.zeros((4, 3 * size + 2), np.int64)
        self._add(np.arange(size))

    def _add(self, places: Tokens) -> None:
        """Number and count the pairs that start at `places`, none of which was met before."""
        places, keys = self.text.pairs(places)
        by_key = np.sort(keys << 32 | places)  # one plain sort: by key, then by place
        places, starts = by_key & 0xFFFFFFFF, run_starts(by_key >> 32)
        new, used = self.numbered + np.arange(len(starts)), self.edges[self.numbered]
        self.numbered += len(new)
        self.places[used : used + len(places)] = places
        self.edges[new], self.edges[self.numbered] = used + starts, used + len(places)
        self.number[places] = np.repeat(new, self.edges[new + 1] - self.edges[new])
        self.first[new] = places[starts]
        self.score[new] = np.add.reduceat(self.weight[places], starts) - self.first[new]

    def _where(self, numbers: Tokens) -> tuple[Tokens, Tokens]:
        """The places that these pairs still have, pair by pair, and which of them has each."""
        sizes = self.edges[numbers + 1] - self.edges[numbers]
        places = self.places[ranges(self.edges[numbers], sizes)]
        which = np.repeat(np.arange(len(numbers)), sizes)
        kept = self.number[places] == numbers[which]
        return places[kept], which[kept]

    def leaders(self, min_count: int) -> Tokens:
        """The best few pairs in order, or none if no pair is frequent enough."""
        size = min(SHORTLIST, self.numbered)
        while True:
            best = np.argpartition(self.score[: self.numbered], -size)[-size:]
            if not len(best := best[self.score[best] > (min_count - 1) * ONCE]):
                return best
            # A fresh look can only lower a score. Those that stay above the rest are the best.
            above_the_rest = self.score[best].min()
            places, which = self._where(best)
            first = places[run_starts(which)]
            self.score[best] -= first - self.first[best]
            self.first[best] = first
            if len(best := best[self.score[best] >= above_the_rest]):
                return best[np.argsort(-self.score[best])]

    def merge(self, leaders: Tokens, first_token: int) -> list[tuple[int, int]]:
        """Merge as many of the leaders as would be chosen one after another."""
        keys = self.text.pairs(self.first[leaders])[1]
        merges = list(_independent(divmod(key, MAX_TOKENS) for key in keys.tolist()))
        places, which = self._where(leaders[: len(merges)])
        emptied, changed = self.text.merge(places, first_token + which)
        broken = np.concatenate([emptied, changed])
        np.subtract.at(self.score, self.number[broken], self.weight[broken])
        self.number[broken], self.score[NO_PAIR] = NO_PAIR, 0
        self._add(changed)
        return merges


def _independent(pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The pairs, up to one whose rank the merging of those before it could change.

    Merging `ab` touches only pairs like `xa` and `by`, and the new pairs that it makes of them
    rank no higher than they did. But merging `aa` makes new pairs of its own occurrences, which
    may rank next.
    """
    lefts, rights = set(), set()
    for left, right in pairs:
        if left in rights or right in lefts:
            return
        yield left, right
        if left == right:
            return
        lefts.add(left)
        rights.add(right)


def _tally(text: Iterable[Chunks]) -> tuple[Chunks, Tokens]:
    """The distinct chunks and how often each occurs: block by block, then over the blocks."""
    parts, counts = [], [np.zeros(0, np.int64)]  # the text may be empty
    for distinct, index in map(Chunks.distinct, text):
        parts.append(distinct)
        counts.append(np.bincount(np.from_dlpack(index)))
    distinct, index = Chunks.join(parts).distinct()
    return distinct, np.bincount(np.from_dlpack(index), np.concatenate(counts)).astype(np.int64)


def train_bpe(
    blocks: Iterable[str], vocab_size: int, min_count: int = 1, chunks: ChunkRule = "lmlab"
) -> BpeTokenizer:
    """Merge until the vocabulary has this size, or no pair occurs `min_count` times."""
    pairs = Pairs(*_tally(CUTTERS[chunks](blocks)))
    merges: list[tuple[int, int]] = []
    while (size := 256 + len(merges)) < vocab_size and len(leaders := pairs.leaders(min_count)):
        merges += pairs.merge(leaders[: vocab_size - size], size)
    return BpeTokenizer(merges, chunks)
