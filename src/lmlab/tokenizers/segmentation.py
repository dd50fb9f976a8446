"""Chunks as tokens that can be merged in place, which both learning and applying BPE do."""

import numpy as np

from lmlab.core.protocol import Tokens
from lmlab.tokenizers.chunks import Chunks

NOTHING = -1
MAX_TOKENS = 1 << 16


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
