"""Encoding many texts at once, each as it would be alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmlab.core.errors import LabError
from lmlab.core.protocol import Tokenizer, Tokens
from lmlab.tokenizers.tokens import encode


class Encoded(NamedTuple):
    """Text i has `tokens[bounds[i] : bounds[i + 1]]`, or none and a reason in `faults[i]`."""

    tokens: Tokens
    bounds: Tokens
    faults: dict[int, str]


def encode_each(tokenizer: Tokenizer, texts: Sequence[str]) -> Encoded:
    nothing = np.zeros(0, np.int64)
    parts, faults = [nothing], {}
    for index, text in enumerate(texts):
        try:
            parts.append(encode(tokenizer, text))
        except LabError as error:
            parts.append(nothing)
            faults[index] = str(error)
    return Encoded(np.concatenate(parts), np.cumsum([len(part) for part in parts]), faults)
