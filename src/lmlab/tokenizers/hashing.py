"""Finding many 64-bit keys at once, several times as fast as by binary search."""

import numpy as np

from lmlab.core.arrays import MIX, ranges
from lmlab.core.protocol import Tokens

LAST = np.uint64(2**64 - 1)
KEPT = np.array([256**count - 1 for count in range(9)], np.uint64)  # masks, by number of bytes


def scrambled(keys: Tokens) -> Tokens:
    """Spread evenly. Different keys stay different, since MIX is odd."""
    return keys.view(np.uint64) * MIX


class HashIndex:
    """Sorted hashes are spread evenly, so the top bits of one say nearly where it lies."""

    def __init__(self, hashes: Tokens) -> None:
        self.hashes = np.append(hashes, LAST)  # which ends any search
        bits = len(self.hashes).bit_length()
        self.shift = np.uint64(64 - bits)
        sizes = np.bincount(self._buckets(hashes) + 1, minlength=1 << bits)
        self.starts = sizes.cumsum(dtype=np.int32)

    def _buckets(self, hashes: Tokens) -> Tokens:
        return (hashes >> self.shift).view(np.int64)

    def find(self, hashes: Tokens) -> tuple[Tokens, Tokens]:
        """Which of these the table has, and where it has them."""
        # No index is out of range; to wrap is only faster than to check.
        index = self.starts.take(self._buckets(hashes), mode="wrap").astype(np.int64)
        met = self.hashes.take(index, mode="wrap")
        short = np.flatnonzero(met < hashes)
        while len(short):
            index[short] = further = index.take(short) + 1
            met[short] = next_met = self.hashes.take(further)
            short = short.compress(next_met < hashes.take(short))
        found = np.flatnonzero(met == hashes)
        return found, index.take(found)


def string_hashes(data: Tokens, starts: Tokens, lengths: Tokens) -> Tokens:
    """For strings within these bytes: the first 8 as a number, plus a hash of any others."""
    padded = np.append(data, np.zeros(8, np.uint8))
    eights = np.ndarray(len(data), "<u8", padded, strides=1)  # the 8 bytes from each place on
    keys = eights[starts] & KEPT.take(lengths, mode="clip")

    long = np.flatnonzero(lengths > 8)
    counts = (lengths[long] - 1) // 8  # of further blocks
    owner, offset = long.repeat(counts), 8 * ranges(np.ones_like(long), counts)
    blocks = eights[starts[owner] + offset] & KEPT.take(lengths[owner] - offset, mode="clip")
    for _ in range(3):
        blocks = scrambled(blocks) + offset.view(np.uint64)
        blocks ^= blocks >> np.uint64(32)
    np.add.at(keys, owner, blocks)
    return scrambled(keys)
