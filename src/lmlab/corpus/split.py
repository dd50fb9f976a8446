"""Cutting the corpus in two, and measuring what the parts share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.arrays import code_points, find
from lmlab.core.params import Config
from lmlab.core.protocol import Tokens

LONG_RUN = 64  # characters; a power of two


class SplitConfig(Config):
    train_share: Annotated[float, Field(ge=0.5, le=0.999)] = 0.9
    max_valid: PositiveInt = 2_000_000  # characters; past this the training part takes the rest

    def cut(self, characters: int) -> int:
        return max(int(self.train_share * characters), characters - self.max_valid)


def split(blocks: Iterable[str], cut: int, train: Path, valid: Path) -> str:
    """Write the first `cut` characters to one file and the rest to another. Gives the alphabet."""
    met = np.zeros(0x110000, bool)
    with train.open("wb") as first, valid.open("wb") as second:
        for block in blocks:
            first.write(block[:cut].encode())
            second.write(block[cut:].encode())
            cut = max(cut - len(block), 0)
            met[code_points(block)] = True
    return "".join(map(chr, np.flatnonzero(met)))


def _run_hashes(text: str) -> Tokens:
    """A 64-bit hash of each run of LONG_RUN characters, built by doubling."""
    hashes, width = code_points(text).astype(np.uint64), 1
    while width < LONG_RUN:
        left = hashes[:-width] * np.uint64(0x9E3779B97F4A7C15)
        hashes = (left ^ (left >> np.uint64(29))) + hashes[width:]
        width *= 2
    return hashes


def overlap(train: Iterable[str], valid: str) -> float:
    """The share of the validation text that lies in a long run that the training text has too."""
    wanted, place = np.unique(_run_hashes(valid), return_inverse=True)
    if not len(wanted):
        return 0.0
    # Most runs are in no table; a bit of their hash says so more cheaply than a search.
    maybe = np.zeros(1 << 24, bool)
    maybe[wanted >> np.uint64(40)] = True
    seen = np.zeros(len(wanted), bool)
    text = ""
    for block in train:
        text = text[1 - LONG_RUN :] + block
        hashes = _run_hashes(text)
        index, found = find(wanted, np.sort(hashes[maybe[hashes >> np.uint64(40)]]))
        seen[index[found]] = True
    return float((np.convolve(seen[place], np.ones(LONG_RUN, int)) > 0).mean())
