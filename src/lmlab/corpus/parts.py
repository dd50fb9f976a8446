"""The training, validation and held-out parts of the corpus."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lmlab.core.protocol import Tokens

SPLITS = Path("data/splits")
TRAIN, VALID = SPLITS / "train.txt", SPLITS / "valid.txt"
BLOCK = 1 << 20  # characters
MIN_HELD_OUT = 256  # tokens


def stored_blocks(path: Path) -> Iterator[str]:
    """A file that the pipeline wrote, exactly."""
    with path.open(encoding="utf-8", newline="") as file:
        while block := file.read(BLOCK):
            yield block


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
