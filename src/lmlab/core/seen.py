"""Which parts of a text a model has been trained on.

A passage is a run of 64 characters, spaces aside. Of a training text we keep only the passages'
hashes that lie below a ceiling. Any text that has the same passage gives it the same hash, so
there too the passages below the ceiling can be looked up, and they stand for their neighbours.

Documents and lines may be shorter than a passage, and come in another order. So their hashes are
kept too, scaled to lie below the first ceiling.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lmlab.core.arrays import (
    all_passages,
    code_points,
    covered,
    find,
    is_space,
    passage_hashes,
    ranges,
)
from lmlab.core.errors import LabError
from lmlab.core.files import regular
from lmlab.core.protocol import END_OF_TEXT, Tokens

FILE = "seen.npy"
PASSAGE = 64
EVERY = 16  # one passage in so many is kept
MAX_KEPT = 1 << 21  # which take 16 MB; past about 30 MB of text, the ceiling falls
LONG_LINE = 32  # characters, spaces aside; shorter lines recur by chance
MIN_NEW = 200  # characters, for a loss that means something

type Mask = NDArray[np.bool_]  # for each character


def _pieces(block: str) -> Iterator[tuple[Tokens, Tokens, Tokens]]:
    """For the documents, and then for the long lines: their hashes, starts and lengths."""
    lines = block.replace(END_OF_TEXT, "\n").split("\n")
    for pieces, shortest in ((block.split(END_OF_TEXT), 1), (lines, LONG_LINE)):
        lengths = np.fromiter(map(len, pieces), np.int64) + 1  # with its end
        unspaced = ["".join(piece.split()) for piece in pieces]
        kept = np.flatnonzero(np.fromiter(map(len, unspaced), np.int64) >= shortest)
        digests = (blake2b(unspaced[n].encode(), digest_size=8).digest() for n in kept.tolist())
        hashes = np.frombuffer(b"".join(digests), "<u8") // np.uint64(EVERY)
        yield hashes, (lengths.cumsum() - lengths)[kept], lengths[kept]


def _unspaced(block: str) -> Tokens:
    codes = code_points(block)
    return codes[~is_space(codes)]


def _all_hashes(blocks: Iterable[str]) -> Iterator[Tokens]:
    held = _unspaced("")
    for block in blocks:
        held = np.concatenate([held[1 - PASSAGE :], _unspaced(block)])  # a passage may span blocks
        yield from all_passages(held, PASSAGE)
        yield from (hashes for hashes, _, _ in _pieces(block))


@dataclass(frozen=True, eq=False)
class Seen:
    hashes: Tokens  # in order, and then the ceiling

    @classmethod
    def lowest(cls, parts: list[Tokens], ceiling: np.uint64) -> Self:
        hashes = np.unique(np.concatenate([*parts, [ceiling]]))
        return cls(hashes[hashes <= ceiling][: MAX_KEPT + 1])

    @classmethod
    def of(cls, blocks: Iterable[str], every: int = EVERY) -> Self:
        parts, count, ceiling = list[Tokens](), 0, np.uint64(np.iinfo(np.uint64).max // every)
        for hashes in _all_hashes(blocks):
            parts.append(hashes[hashes < ceiling])
            if (count := count + len(parts[-1])) > MAX_KEPT:
                parts, count = [cls.lowest(parts, ceiling).hashes], 0
                ceiling = parts[0][-1]
        return cls.lowest(parts, ceiling)

    def _in_passages(self, block: str) -> Mask:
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

    def _in_block(self, block: str) -> Mask:
        seen = np.append(self._in_passages(block), False)  # the last piece has no end
        for hashes, starts, lengths in _pieces(block):
            _, found = find(self.hashes, hashes)
            seen[ranges(starts[found], lengths[found])] = True
        return seen[:-1]

    def within(self, blocks: Iterable[str]) -> Mask:
        """For each character of a text, whether it has been seen in such a piece."""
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
    # The edges of a repeat may pass for new.
    return not seen.any() or int(np.count_nonzero(~seen)) >= max(MIN_NEW, len(seen) / 100)
