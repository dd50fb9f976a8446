"""Applying BPE merges.

To encode a text, BPE makes each merge wherever it can, in the order that they were learned. Most
merges do not compete for a token, though, so their order does not matter. Here they are sorted
into a few dozen rounds, and a round is made in all chunks at once.
"""

import numpy as np

from lmlab.core.arrays import find
from lmlab.core.protocol import Tokens
from lmlab.tokenizers.chunks import Chunks

NOTHING = -1
MAX_TOKENS = 1 << 16
AT_ONCE = 1 << 17  # bytes, so that the arrays stay in the processor's cache
NEVER = 0xFFFF  # later than any round
SHARED = -1  # in a slot that several keys hash to


class Segmentation:
    """Linked lists of tokens. A token lives at the place of its first byte."""

    def __init__(self, chunks: Chunks) -> None:
        self.token = chunks.data.astype(np.int64)
        self.before = np.arange(-1, len(self.token) - 1)
        self.after = self.before + 2
        self.before[chunks.edges[:-1]] = self.after[chunks.edges[1:] - 1] = NOTHING

    def pairs(self, places: Tokens) -> tuple[Tokens, Tokens]:
        """Those of the places where a pair starts, and its key: both tokens as one number."""
        places = places[self.after[places] != NOTHING]
        return places, self.token[places] * MAX_TOKENS + self.token[self.after[places]]

    def merge(self, left: Tokens, new_tokens: Tokens) -> tuple[Tokens, Tokens]:
        """Merge the pairs at `left`. Gives the places emptied, and those whose pair has changed.

        Pairs that overlap must follow each other in `left`, as they do in the text.
        """
        if (overlaps := self.after[left[:-1]] == left[1:]).any():
            # Of the three pairs in `aaaa`, the first and the third are merged.
            index = np.arange(len(left))
            in_run = index - np.maximum.accumulate(index * np.append(True, ~overlaps))
            left, new_tokens = left[in_run % 2 == 0], new_tokens[in_run % 2 == 0]
        before, right = self.before[left], self.after[left]
        self.token[left], self.token[right] = new_tokens, NOTHING
        beyond = self.after[left] = self.after[right]
        self.before[beyond[beyond != NOTHING]] = left[beyond != NOTHING]
        before = before[(before != NOTHING) & (self.token[before] != NOTHING)]
        return right, np.concatenate([left, before])


def rounds(merges: list[tuple[int, int]]) -> list[int]:
    """The first round in which each merge can be made, with the result of going one by one.

    A merge waits only for those that make its two parts, and for earlier ones that could take a
    part away: `xa` and `by` before `ab`. So hundreds of merges take a few dozen rounds.
    """
    # For each token: the round that makes it, and the last so far to use it on either side.
    made = [0] * 256
    as_left, as_right = [0] * (256 + len(merges)), [0] * (256 + len(merges))
    for left, right in merges:
        made.append(1 + max(made[left], made[right], as_right[left], as_left[right]))
        as_left[left] = max(as_left[left], made[-1])
        as_right[right] = max(as_right[right], made[-1])
    return made[256:]


class Merges:
    def __init__(self, merges: list[tuple[int, int]]) -> None:
        # By token; the bytes are made from nothing.
        self.round = np.array([NEVER] * 256 + rounds(merges), np.uint16)
        self.key = np.array([NOTHING] * 256 + [a * MAX_TOKENS + b for a, b in merges])
        # A hash table is several times as fast as a search, which only shared slots then need.
        self.by_key = self.key.argsort()
        self.sorted_keys = self.key[self.by_key]
        self.slots = np.zeros(32 << len(self.key).bit_length(), np.int32)
        slot = self._slot(self.key[256:])
        self.slots[slot] = tokens = np.arange(256, len(self.key))
        self.slots[slot[self.slots[slot] != tokens]] = SHARED

    def _slot(self, keys: Tokens) -> Tokens:
        """Multiplying by a large odd number mixes a key's bits."""
        return (keys * 0x1E3779B97F4A7C15 >> 32) & (len(self.slots) - 1)

    def _token(self, keys: Tokens) -> Tokens:
        """What each pair merges into, or 0."""
        token = self.slots[self._slot(keys)].astype(np.int64)
        shared = np.flatnonzero(token == SHARED)
        token[shared] = self.by_key[find(self.sorted_keys, keys[shared])[0]]
        return token * (self.key[token] == keys)

    def apply(self, chunks: Chunks) -> Chunks:
        """The same chunks as tokens, of two bytes each."""
        return Chunks.join(map(self._apply, chunks.slices(AT_ONCE)))

    def _apply(self, chunks: Chunks) -> Chunks:
        text = Segmentation(chunks)
        changed: Tokens = np.arange(len(chunks.data))
        becomes = np.zeros(len(changed), np.int64)  # what each token would make with the next
        due = np.zeros(len(changed), np.uint16)  # and in which round
        while True:
            due[changed] = NEVER
            places, keys = text.pairs(changed)
            becomes[places] = offers = self._token(keys)
            due[places] = self.round[offers]
            if (now := due.min()) == NEVER:
                break
            left = np.flatnonzero(due == now)
            emptied, changed = text.merge(left, becomes[left])
            due[emptied] = NEVER
        kept = np.flatnonzero(text.token != NOTHING)
        tokens = text.token[kept].astype(np.uint16)
        return Chunks(tokens.view(np.uint8), 2 * kept.searchsorted(chunks.edges))
