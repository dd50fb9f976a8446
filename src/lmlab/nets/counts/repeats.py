"""Finding the passages that two texts share."""

import numpy as np

from lmlab.core.protocol import Tokens

PASSAGE = 32  # tokens in a row; fewer may well be shared by chance
AT_ONCE = 1 << 22


def _passage_hashes(tokens: Tokens) -> Tokens:
    """One for each place at which a whole passage starts."""
    hashes = np.zeros(max(len(tokens) - PASSAGE + 1, 0), np.int64)
    for offset in range(PASSAGE):
        hashes = hashes * 6364136223846793005 + tokens[offset : offset + len(hashes)]
    return hashes


def without_repeats(tokens: Tokens, other: Tokens) -> Tokens:
    """`tokens` less the passages that `other` has too."""
    hashes = _passage_hashes(tokens)
    starts = np.zeros(len(hashes), bool)
    for at in range(0, len(other), AT_ONCE):
        starts |= np.isin(hashes, _passage_hashes(other[at : at + AT_ONCE + PASSAGE - 1]))
    repeated = np.zeros(len(tokens), bool)
    for offset in range(PASSAGE):
        repeated[offset : offset + len(starts)] |= starts
    return tokens[~repeated]
