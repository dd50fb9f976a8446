"""Which parts of a text a model has been trained on.

A passage is a run of 64 characters, spaces aside. Of a training text we keep only the passages'
hashes that lie below a ceiling. Any text that has the same passage gives it the same hash, so
there too the passages below the ceiling can be looked up, and they stand for their neighbours.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lmlab.core.arrays import all_passages, code_points, covered, find, is_space, passage_hashes
from lmlab.core.errors import LabError
from lmlab.core.files import regular
from lmlab.core.protocol import Tokens

FILE = "seen.npy"
PASSAGE = 64
EVERY = 16  # one passage in so many is kept
MAX_KEPT = 1 << 21  # which take 16 MB; past about 40 MB of text, the ceiling falls
MIN_NEW = 200  # characters, for a loss that means something

type Mask = NDArray[np.bool_]  # for each character


@dataclass(frozen=True, eq=False)
class Seen:
    hashes: Tokens  # in order, and then the ceiling

    @classmethod
    def lowest(cls, parts: list[Tokens], ceiling: np.uint64) -> Self:
        hashes = np.unique(np.concatenate([*parts, [ceiling]]))
        return cls(hashes[hashes <= ceiling][: MAX_KEPT + 1])

    @classmethod
    def of(cls, blocks: Iterable[str], every: int = EVERY) -> Self:
        unspaced = (codes[~is_space(codes)] for codes in map(code_points, blocks))
        parts, count, ceiling = list[Tokens](), 0, np.uint64(np.iinfo(np.uint64).max // every)
        for hashes in all_passages(unspaced, PASSAGE):
            parts.append(hashes[hashes < ceiling])
            if (count := count + len(parts[-1])) > MAX_KEPT:
                parts, count = [cls.lowest(parts, ceiling).hashes], 0
                ceiling = parts[0][-1]
        return cls.lowest(parts, ceiling)

    def _in_block(self, block: str) -> Mask:
        codes = code_points(block)
        solid = ~is_space(codes)
        hashes = passage_hashes(codes[solid], PASSAGE) if solid.sum() >= PASSAGE else codes[:0]
        known = np.flatnonzero(hashes < self.hashes[-1])
        _, found = find(self.hashes, hashes[known])
        if not found.any():
            return np.zeros(len(codes), bool)
        like_nearest = np.interp(np.arange(len(hashes)), known, found) > 0.5
        # A space goes with the character before it.
        return covered(like_nearest, PASSAGE)[np.maximum(solid.cumsum() - 1, 0)]

    def within(self, blocks: Iterable[str]) -> Mask:
        """For each character of a text, whether it lies in a passage that has been seen."""
        return np.concatenate([np.zeros(0, bool), *map(self._in_block, blocks)])

    def write(self, folder: Path) -> None:
        np.save(folder / FILE, self.hashes)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None for a pretrained model, and for one from before release 0.3.0."""
        if not (path := folder / FILE).exists():
            return None
        try:
            hashes = np.lib.format.open_memmap(regular(path), "r")
        except (ValueError, SyntaxError) as error:
            raise LabError(f"{path} is damaged: {error}") from None
        if hashes.dtype != np.uint64 or hashes.ndim != 1 or not len(hashes):
            raise LabError(f"{path} is damaged: it is no list of hashes")
        return cls(np.array(hashes))


def union(all_seen: Iterable[Seen | None]) -> Seen | None:
    parts = [each.hashes for each in all_seen if each]
    return Seen.lowest(parts, min(part[-1] for part in parts)) if parts else None


def seen_by(readers: Iterable[Seen | None], blocks: list[str]) -> Mask:
    """The characters that any of them has seen."""
    nothing = np.zeros(sum(map(len, blocks)), bool)
    return np.any([nothing, *(each.within(blocks) for each in readers if each)], axis=0)


def has_new(seen: Mask) -> bool:
    """Whether enough is left to score."""
    return not seen.any() or np.count_nonzero(~seen) >= MIN_NEW
