"""Training, validation and held-out text."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.arrays import code_points, find
from lmlab.core.params import Config
from lmlab.core.protocol import Tokens
from lmlab.corpus.read import BLOCK

SPLITS = Path("data/splits")
TRAIN, VALID = SPLITS / "train.txt", SPLITS / "valid.txt"
LONG_RUN = 64  # characters; a power of two
MIN_HELD_OUT = 256  # tokens


class SplitConfig(Config):
    train_share: Annotated[float, Field(ge=0.5, le=0.999)] = 0.9
    max_valid: PositiveInt = 2_000_000  # characters; past this the training part takes the rest


def split(text: str, config: SplitConfig) -> tuple[str, str]:
    cut = max(int(config.train_share * len(text)), len(text) - config.max_valid)
    return text[:cut], text[cut:]


def hold_out(tokens: Tokens, share: float) -> tuple[Tokens, Tokens]:
    """The training tokens without a slice, and that slice.

    It comes from the middle: a text's start is often front matter, and its end is the part
    most like the validation text, so the most costly to lose.
    """
    if not share:
        return tokens, tokens[:0]
    size = min(max(int(share * len(tokens)), MIN_HELD_OUT), len(tokens) // 2)
    start = (len(tokens) - size) // 2
    return np.concatenate([tokens[:start], tokens[start + size :]]), tokens[start : start + size]


def _run_hashes(text: str) -> Tokens:
    """A 64-bit hash of each run of LONG_RUN characters, built by doubling."""
    hashes, width = code_points(text).astype(np.uint64), 1
    while width < LONG_RUN:
        left = hashes[:-width] * np.uint64(0x9E3779B97F4A7C15)
        hashes = (left ^ (left >> np.uint64(29))) + hashes[width:]
        width *= 2
    return hashes


def overlap(train: str, valid: str) -> float:
    """The share of the validation text that lies in a long run that the training text has too."""
    wanted, place = np.unique(_run_hashes(valid), return_inverse=True)
    if not len(wanted):
        return 0.0
    # Most runs are in no table; a bit of their hash says so more cheaply than a search.
    maybe = np.zeros(1 << 24, bool)
    maybe[wanted >> np.uint64(40)] = True
    seen = np.zeros(len(wanted), bool)
    for start in range(0, len(train), BLOCK):
        hashes = _run_hashes(train[start : start + BLOCK + LONG_RUN - 1])
        index, found = find(wanted, np.sort(hashes[maybe[hashes >> np.uint64(40)]]))
        seen[index[found]] = True
    return float((np.convolve(seen[place], np.ones(LONG_RUN, int)) > 0).mean())
