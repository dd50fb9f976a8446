"""Scoring many sequences of tokens, each alone, as `sliding` would, but in batches.

Sequence i is `tokens[bounds[i] : bounds[i + 1]]`, and starts with the primer.
"""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Floats, LanguageModel, Tokens
from lmlab.ngram.model import NgramModel
from lmlab.scoring.batches import by_length, by_prefix, distinct_prefixes
from lmlab.scoring.windows import MAX_AT_ONCE, sliding

BATCH_TOKENS = 4096
BITS_PER_LOG = -1 / np.log(np.float32(2))


@runtime_checkable
class Shortcuts(Protocol):
    """What a network offers besides `predict`; see `lmlab.models.network`."""

    @property
    def can_pack(self) -> bool: ...

    def predict_packed(self, tokens: Tokens, cells: Tokens, prefixes: Tokens) -> Floats: ...

    def predict_targets(self, tokens: Tokens, targets: Tokens) -> Floats: ...


def sequence_bits(model: LanguageModel, tokens: Tokens, bounds: Tokens) -> Floats:
    """The bits of each token, given those before it in its sequence; 0 at a sequence's start."""
    if isinstance(model, NgramModel):
        return model.sequence_bits(tokens, bounds)
    return _Reading(model, tokens, bounds, None).run()[0]


def sequence_bits_and_mass(
    model: LanguageModel, tokens: Tokens, bounds: Tokens, among: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Also, after each token, the bits of the event that the next is `among` the vocabulary."""
    return _Reading(model, tokens, bounds, among).run()


class _Reading:
    """Reads each token that something is asked of, and notes the answers at its place."""

    def __init__(
        self, model: LanguageModel, tokens: Tokens, bounds: Tokens, among: NDArray[np.bool_] | None
    ) -> None:
        self.model, self.among = model, among
        # Padding reads the added last place.
        self.tokens = np.append(tokens.astype(np.int64), model.primer)
        self.log_next, self.log_mass = np.zeros((2, len(self.tokens)), np.float32)
        self.starts, self.lengths = bounds[:-1].astype(np.int64), np.diff(bounds).astype(np.int64)
        if among is None:
            self.lengths -= 1  # nothing is asked of a last token

    def run(self) -> tuple[Floats, Floats]:
        size = min(BATCH_TOKENS, MAX_AT_ONCE // len(self.model.tokenizer.pieces))
        is_long = self.lengths > min(size, self.model.context or size)
        for start, length in zip(self.starts[is_long], self.lengths[is_long], strict=True):
            self._read_long(start, length)
        if (is_short := ~is_long & (self.lengths > 0)).any():
            self._read_short(self.starts[is_short], self.lengths[is_short], size)
        bits = np.roll(self.log_next, 1) * BITS_PER_LOG
        bits[self.starts] = 0
        return bits[:-1], self.log_mass[:-1] * BITS_PER_LOG

    def _read_long(self, start: int, length: int) -> None:
        for log_p in sliding(self.model, self.tokens[start : start + length + 1]):
            rows = np.arange(len(log_p))
            self._note(start + rows, log_p, rows)
            start += len(log_p)

    def _read_short(self, starts: Tokens, lengths: Tokens, size: int) -> None:
        model, tokens = self.model, self.tokens
        if isinstance(model, Shortcuts) and model.can_pack:
            for batch in by_prefix(tokens, starts, lengths, size):
                places, is_real = _padded(starts[batch], lengths[batch])
                cells, prefixes = distinct_prefixes(tokens[places], lengths[batch])
                log_p = model.predict_packed(tokens[places], cells, prefixes)
                self._note(places[is_real], log_p, prefixes[is_real])
            return
        for batch in by_length(lengths, size):
            places, is_real = _padded(starts[batch], lengths[batch])
            if isinstance(model, Shortcuts) and self.among is None:
                log_next = model.predict_targets(tokens[places], tokens[places + is_real])
                self.log_next[places[is_real]] = log_next[is_real]
            else:
                log_p = model.predict(tokens[places]).reshape(places.size, -1)
                self._note(places[is_real], log_p, np.flatnonzero(is_real))

    def _note(self, places: Tokens, log_p: Floats, rows: Tokens) -> None:
        """These `rows` of `log_p` are what the model predicts after these `places`."""
        self.log_next[places] = log_p[rows, self.tokens[places + 1]]
        if self.among is not None:
            mass = np.einsum("ij,j->i", np.exp(log_p), self.among.astype(log_p.dtype))
            self.log_mass[places] = np.log(mass.clip(np.finfo(np.float32).tiny, 1))[rows]


def _padded(starts: Tokens, lengths: Tokens) -> tuple[Tokens, NDArray[np.bool_]]:
    """The places (rows, time) of the sequences' tokens, or -1, and which are not padding."""
    time = np.arange(lengths.max())
    is_real = time < lengths[:, None]
    return np.where(is_real, starts[:, None] + time, -1), is_real
