"""Scoring many sequences of tokens, each alone.

Sequence i is `tokens[bounds[i] : bounds[i + 1]]`, and starts with the primer.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Floats, LanguageModel, Tokens
from lmlab.scoring.windows import bits_of, sliding, with_targets


def sequence_bits(model: LanguageModel, tokens: Tokens, bounds: Tokens) -> Floats:
    """The bits of each token, given those before it in its sequence; 0 at a sequence's start."""
    return sequence_bits_and_mass(
        model, tokens, bounds, np.ones(len(model.tokenizer.pieces), bool)
    )[0]


def sequence_bits_and_mass(
    model: LanguageModel, tokens: Tokens, bounds: Tokens, among: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Also, after each token, the bits of the event that the next one is `among` these."""
    bits, mass = np.zeros((2, len(tokens)), np.float32)
    for start, end in pairwise(bounds):
        sequence = np.append(tokens[start:end], model.primer)
        found, among_next = [np.zeros(1)], [np.zeros(0)]
        for log_p, targets in with_targets(sliding(model, sequence), sequence):
            found.append(bits_of(log_p, targets))
            among_next.append(-np.log2(np.exp(log_p[:, among]).sum(1)))
        bits[start:end] = np.concatenate(found)[:-1]
        mass[start:end] = np.concatenate(among_next)
    return bits, mass
