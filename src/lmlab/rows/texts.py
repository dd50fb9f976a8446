"""Many texts under one model, each read alone.

A row becomes one sequence: the primer, its prefix if it has one, its text, and its end if that is
scored. A batch holds its sequences end to end, so that the work is on arrays and not on rows.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lmlab.core.arrays import ranges
from lmlab.core.protocol import END_OF_TEXT, Floats, LanguageModel, Tokens
from lmlab.corpus.documents import marks, parted
from lmlab.ngram.model import NgramModel
from lmlab.rows.sequences import sequence_bits
from lmlab.tokenizers.each import encode_each
from lmlab.tokenizers.tokens import characters_per_token, primed
from lmlab.tokenizers.words import UNKNOWN_TOKEN, WordTokenizer, word_ends

# Characters in a batch. A network's is smaller, so that its progress shows every few seconds.
COUNTS_BATCH, NETWORK_BATCH = 1 << 20, 1 << 17
type Faults = dict[int, str]  # why a row has no score


@dataclass(frozen=True)
class Reading:
    """How a model reads rows."""

    model: LanguageModel
    separator: str | None = None
    end: bool = False  # whether each row's end is scored

    @cached_property
    def end_token(self) -> int:
        """What parted documents in training: the EOS token, or else a newline."""
        return int(primed(self.model.tokenizer, self.model.primer, [END_OF_TEXT])[-1])

    @property
    def end_text(self) -> str:
        return self.model.tokenizer.pieces[self.end_token].decode()

    @property
    def by_word(self) -> bool:
        return isinstance(self.model.tokenizer, WordTokenizer)

    @property
    def is_counted(self) -> bool:
        return isinstance(self.model, NgramModel)

    def batches(self, sizes: Tokens) -> Iterator[slice]:
        """For rows of so many characters."""
        limit = COUNTS_BATCH if self.is_counted else NETWORK_BATCH
        cuts = 1 + np.flatnonzero(np.diff(np.cumsum(sizes + 1) // limit))
        return (slice(first, last) for first, last in pairwise([0, *cuts.tolist(), len(sizes)]))

    def has_separator(self, text: str) -> bool:
        # One character is far quicker to look for than several.
        return any(
            mark[-1] in text and mark in text for mark in [END_OF_TEXT, *marks(self.separator)]
        )

    def as_trained(self, text: str, closing: bool = True) -> str:
        """A separator inside a row is an end of text. One that is `closing` the row is dropped."""
        text = "".join(parted([text], self.separator))
        text = text.rstrip(END_OF_TEXT) if closing else text
        return re.sub(f"{END_OF_TEXT}+", self.end_text, text)


def lengths(texts: Sequence[str]) -> Tokens:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def _fault(text: object) -> str | None:
    if not isinstance(text, str):
        return "the row has no text"
    if END_OF_TEXT in text:
        return "the text holds a NUL character"
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        return "the text holds half of a surrogate pair, which is no character"
    return None


def checked(cells: list[Any]) -> tuple[list[str], Faults]:
    """With an empty string in place of whatever is not text."""
    with suppress(TypeError):
        if not _fault("".join(cells)):
            return cells, {}
    faults = {row: fault for row, cell in enumerate(cells) if (fault := _fault(cell))}
    return ["" if row in faults else cell for row, cell in enumerate(cells)], faults


def within(faults: Faults, part: slice) -> Faults:
    return {row - part.start: why for row, why in faults.items() if part.start <= row < part.stop}


def sums(values: NDArray[Any], bounds: Tokens) -> NDArray[Any]:
    """Between each two bounds, of which no two are the same."""
    return np.add.reduceat(values, bounds[:-1], dtype=np.result_type(values, np.int64))


class Batch:
    """Row i is the sequence `tokens[bounds[i] : bounds[i + 1]]`."""

    def __init__(
        self, reading: Reading, texts: list[str], faults: Faults, prefixes: list[str] | None = None
    ) -> None:
        self.reading, self.model = reading, reading.model
        self.texts = texts
        if reading.has_separator("".join(texts)):
            self.texts = [reading.as_trained(text) for text in texts]
        self.characters = lengths(self.texts) + reading.end
        # Encoded as one, since a token may hold the end of a prefix and the start of its text.
        self._prefixes, self._read = prefixes or [], self.texts
        if reading.has_separator("".join(self._prefixes)):
            self._prefixes = [reading.as_trained(each, closing=False) for each in self._prefixes]
        if prefixes:
            self._read = list(map(str.__add__, self._prefixes, self.texts, strict=True))
        own, self._edges, refused = encode_each(self.model.tokenizer, self._read, lacking=-1)
        self._own, self.faults = own, refused | faults

        sizes = np.diff(self._edges)
        self._skipped = self._in_prefixes() if prefixes else np.zeros_like(sizes)
        self.counts = sizes - self._skipped + reading.end  # of the tokens that are scored
        empty = np.flatnonzero(self.counts == 0).tolist()
        self.faults = dict.fromkeys(empty, "the text is empty") | self.faults
        self.counts[list(self.faults)] = 0
        self.scored = self.counts > 0

        self.bounds = np.append(0, np.cumsum(1 + sizes + reading.end))
        self.is_own = np.ones(self.bounds[-1], bool)  # neither a primer nor an end
        self.is_own[self.bounds[:-1]] = False
        self.tokens = np.full(self.bounds[-1], self.model.primer, np.int32)
        if reading.end:
            self.is_own[self.bounds[1:] - 1] = False
            self.tokens[self.bounds[1:] - 1] = reading.end_token
        self.tokens[self.is_own] = own
        self._lacking = np.flatnonzero(self.tokens < 0)
        self.tokens[self._lacking] = UNKNOWN_TOKEN

    @cached_property
    def token_ends(self) -> Tokens:
        """For each token of the texts, how many characters of its row begin in it or before it."""
        sizes = np.diff(self._edges)
        if self.reading.by_word:  # its tokens do not spell the text
            starts = np.append(0, np.cumsum(lengths(self._read) + 1))[:-1]
            return word_ends(" ".join(self._read)) - starts.repeat(sizes)
        ends = np.append(0, characters_per_token(self.model.tokenizer)[self._own].cumsum())
        return ends[1:] - ends[self._edges[:-1]].repeat(sizes)

    def _in_prefixes(self) -> Tokens:
        """How many of each row's tokens hold nothing of its text."""
        rows = np.arange(len(self.texts)).repeat(np.diff(self._edges))
        inside = self.token_ends <= lengths(self._prefixes)[rows]
        return np.bincount(rows[inside], minlength=len(self.texts))

    @cached_property
    def places(self) -> Tokens:
        """Of the tokens that are scored."""
        return ranges(self.bounds[1:] - self.counts, self.counts)

    @cached_property
    def token_bits(self) -> Floats:
        return sequence_bits(self.model, self.tokens, self.bounds)

    @cached_property
    def bits(self) -> Floats:
        bits = self.token_bits
        if self._prefixes:
            bits = bits.copy()
            bits[ranges(self.bounds[:-1] + 1, self._skipped)] = 0
        return np.where(self.scored, sums(bits, self.bounds), np.nan)

    @cached_property
    def unknown(self) -> Tokens:
        """The words that a word model lacks. A text's own <unk> is not one of them."""
        ends = self.bounds[1:]
        return self._lacking.searchsorted(ends) - self._lacking.searchsorted(ends - self.counts)

    def table(self) -> pa.Table:
        """A word model does not pay to spell what it lacks, so such a row has no `bpc`."""
        errors: NDArray[Any] = np.full(len(self.texts), None)
        errors[list(self.faults)] = list(self.faults.values())
        with np.errstate(over="ignore"):
            perplexity = np.exp2(self.bits / self.counts)
        columns = {
            "bits": pa.array(self.bits, mask=~self.scored),
            "bpc": pa.array(self.bits / self.characters, mask=~self.scored | (self.unknown > 0)),
            "perplexity": pa.array(perplexity, mask=~self.scored),
            "tokens": self.counts,
        }
        if self.reading.by_word:
            columns["unknown"] = self.unknown
        return pa.table(columns | {"error": pa.array(errors, pa.string())})
