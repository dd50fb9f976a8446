"""Byte-level byte-pair encoding: applying merges."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.core.arrays import find, ranges, run_starts
from lmlab.core.files import Json
from lmlab.core.protocol import Tokens
from lmlab.tokenizers.chunks import CHUNK, chunks_of

# Hugging Face stores each byte as a printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_NAMES = [chr(b if b in _PRINTABLE else 256 + _OTHERS.index(b)) for b in range(256)]


def leftmost(overlaps_previous: NDArray[np.bool_]) -> NDArray[Any]:
    """Which occurrences of a pair to merge: in `aaaa`, the first and third of the three."""
    index = np.arange(len(overlaps_previous))
    run_start = np.maximum.accumulate(np.where(overlaps_previous, 0, index))
    return np.asarray((index - run_start) % 2 == 0)


class BpeTokenizer:
    """Tokens 0 to 255 are the bytes; merge i makes token 256 + i."""

    def __init__(self, merges: list[tuple[int, int]]) -> None:
        self.merges = merges
        self.pieces = [bytes([byte]) for byte in range(256)]
        self._joinable = np.zeros((256, 256), bool)
        for left, right in merges:
            self._joinable[self.pieces[left][-1], self.pieces[right][0]] = True
            self.pieces.append(self.pieces[left] + self.pieces[right])
        size = len(self.pieces)
        pairs = np.array([*(left * size + right for left, right in merges), size * size])
        self._pairs, self._merged = np.sort(pairs), 256 + np.argsort(pairs)

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        for chunks in chunks_of(blocks):
            # Words repeat, so merge each distinct chunk once and copy the result into place.
            distinct, order = chunks.distinct()
            tokens, lengths = self._merge(distinct.data.astype(np.int64), distinct.lengths)
            yield tokens[ranges((lengths.cumsum() - lengths)[order], lengths[order])]

    def _merge(self, tokens: Tokens, lengths: Tokens) -> tuple[Tokens, Tokens]:
        """Each round, every stretch of bytes applies the earliest-learned merge that it can.

        A token stays at the place of its first byte, linked to its neighbours.
        """
        none, ends = len(self.pieces), lengths.cumsum()
        # No merge crosses a chunk's end, or two bytes that are side by side in no token.
        joined = np.append(self._joinable[tokens[:-1], tokens[1:]], False)
        joined[ends - 1] = False
        places, stretch = np.arange(len(tokens)), np.cumsum(~joined) - ~joined
        after = np.where(joined, places + 1, -1)
        before = np.where(np.roll(joined, 1), places - 1, -1)
        becomes = np.full(len(tokens), none)  # what each token would make with the next
        live = changed = np.flatnonzero(joined | (before >= 0))
        while len(live):
            changed = changed[after[changed] >= 0]
            index, known = find(self._pairs, tokens[changed] * none + tokens[after[changed]])
            becomes[changed] = np.where(known, self._merged[index], none)
            starts, offers = run_starts(stretch[live]), becomes[live]
            earliest = np.minimum.reduceat(offers, starts).repeat(np.diff(starts, append=len(live)))
            left = live[(offers == earliest) & (earliest < none)]
            left = left[leftmost(before[left] == np.roll(left, 1))]
            right = after[left]
            tokens[left], tokens[right], becomes[left] = becomes[left], -1, none
            beyond = after[left] = after[right]
            before[beyond[beyond >= 0]] = left[beyond >= 0]
            changed = np.concatenate([left, before[left][before[left] >= 0]])
            live = live[(earliest < none) & (tokens[live] >= 0)]
        kept = tokens >= 0
        return tokens[kept], np.add.reduceat(kept, ends - lengths, dtype=np.int64)

    def to_json(self) -> Json:
        names = ["".join(BYTE_NAMES[byte] for byte in piece) for piece in self.pieces]
        cut = {"type": "Split", "pattern": {"Regex": CHUNK}, "behavior": "Isolated"}
        spell = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
        steps = [cut | {"invert": False}, spell | {"use_regex": False}]
        return {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "decoder": spell,
            "model": {
                "type": "BPE",
                "vocab": {name: index for index, name in enumerate(names)},
                "merges": [f"{names[left]} {names[right]}" for left, right in self.merges],
            },
        }
