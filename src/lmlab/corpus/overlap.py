"""How much of a held-out text the training text has too, whatever the spacing."""

from collections.abc import Iterable

import numpy as np

from lmlab.core.arrays import code_points, find, is_space
from lmlab.core.protocol import Tokens

LONG_RUN = 64  # characters other than spaces; a power of two
AT_ONCE = 1 << 15  # characters, so that their hashes stay in the processor's cache


def _unspaced(text: str) -> Tokens:
    codes = code_points(text)
    return codes[~is_space(codes)]


def _run_hashes(codes: Tokens) -> Tokens:
    """A 64-bit hash of each run of LONG_RUN characters, built by doubling."""
    hashes, width = codes.astype(np.uint64), 1
    while width < LONG_RUN:
        left = hashes[:-width] * np.uint64(0x9E3779B97F4A7C15)
        hashes = (left ^ (left >> np.uint64(29))) + hashes[width:]
        width *= 2
    return hashes


def overlap(train: Iterable[str], held_out: str) -> float:
    """The share of `held_out` that lies in a long run that the training text has too."""
    wanted, place = np.unique(_run_hashes(_unspaced(held_out)), return_inverse=True)
    if not len(wanted):
        return 0.0
    # Most runs are in no table; a bit of their hash says so more cheaply than a search.
    maybe = np.zeros(1 << 24, bool)
    maybe[wanted >> np.uint64(40)] = True
    seen = np.zeros(len(wanted), bool)
    codes = _unspaced("")
    for block in train:
        codes = np.append(codes[1 - LONG_RUN :], _unspaced(block))
        likely = [wanted[:0]]
        for at in range(0, len(codes), AT_ONCE):
            hashes = _run_hashes(codes[at : at + AT_ONCE + LONG_RUN - 1])
            likely.append(hashes[maybe[(hashes >> np.uint64(40)).view(np.int64)]])
        index, found = find(wanted, np.sort(np.concatenate(likely)))
        seen[index[found]] = True
    return float((np.convolve(seen[place], np.ones(LONG_RUN)) > 0).mean())
