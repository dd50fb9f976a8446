"""How much of a held-out text the training text has too, whatever the spacing."""

from collections.abc import Iterable

from lmlab.core.arrays import code_points, is_space
from lmlab.core.passages import in_shared_passage
from lmlab.core.protocol import Tokens

LONG_RUN = 64  # characters other than spaces


def _unspaced(text: str) -> Tokens:
    codes = code_points(text)
    return codes[~is_space(codes)]


def overlap(train: Iterable[str], held_out: str) -> float:
    """The share of `held_out` that lies in a long run that the training text has too."""
    shared = in_shared_passage(_unspaced(held_out), map(_unspaced, train), LONG_RUN)
    return float(shared.mean()) if len(shared) else 0.0
