"""Cutting text into the chunks that no BPE merge crosses: by our rule, or by GPT-2's, which
llama.cpp knows and cannot be taught to replace.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from lmlab.core.arrays import begins_character, code_points
from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.core.protocol import Tokens

LONGEST = 65_535  # characters in a run, which keeps memory flat on text that has no spaces
# The rule, for tokenizer.json: letters, digits or other signs, each with one optional space;
# whitespace; the end of a text. `_starts` applies it to all characters at once.
CHUNK = (
    rf" ?(?:\p{{L}}[\p{{L}}\p{{M}}]{{0,{LONGEST - 1}}}|\p{{N}}{{1,{LONGEST}}}"
    rf"|[^\s\p{{L}}\p{{N}}\x00]{{1,{LONGEST}}})|\s{{1,{LONGEST}}}|\x00"
)
LETTER, DIGIT, MARK, END, WHITE, SIGN = range(1, 7)
_KIND = regex.compile(r"(\p{L})|(\p{N})|(\p{M})|(\x00)|(\s)|(.)", regex.DOTALL)
_KINDS = np.zeros(0x110000, np.int8)  # by code point, filled in as they are met
# English endings; letters, digits or other signs, each with one optional space; whitespace, less
# its last character if a word follows. We add the end of a text, and a limit on a run's length.
_RUN = f"{{1,{LONGEST}}}"
GPT2_CHUNK = (
    rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}{_RUN}| ?\p{{N}}{_RUN}| ?[^\s\p{{L}}\p{{N}}\x00]{_RUN}"
    rf"|\s{_RUN}(?![^\s\x00])|\s{_RUN}|\x00"
)
_PATTERN = regex.compile(GPT2_CHUNK)


class Chunks(NamedTuple):
    """Strings of bytes, end to end. String i is `data[edges[i] : edges[i + 1]]`."""

    data: Tokens
    edges: Tokens

    def distinct(self) -> tuple[Chunks, pa.Array]:
        """Each chunk once, in order of first appearance, and where each is among those."""
        coded = self.to_arrow().dictionary_encode()
        return Chunks.from_arrow(coded.dictionary), coded.indices

    def take(self, order: pa.Array) -> Chunks:
        return Chunks.from_arrow(self.to_arrow().take(order))

    def slices(self, size: int) -> Iterator[Chunks]:
        """Whole chunks, about `size` bytes at a time."""
        cuts = self.edges.searchsorted([*range(0, len(self.data), size), len(self.data)])
        for first, last in pairwise(dict.fromkeys(cuts.tolist())):
            edges = self.edges[first : last + 1]
            yield Chunks(self.data[edges[0] : edges[-1]], edges - edges[0])

    @classmethod
    def join(cls, parts: Iterable[Chunks]) -> Chunks:
        empty = cls(np.zeros(0, np.uint8), np.zeros(1, np.int64))
        return cls.from_arrow(pa.concat_arrays([part.to_arrow() for part in (empty, *parts)]))

    def to_arrow(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.edges), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.edges) - 1, buffers)

    @classmethod
    def from_arrow(cls, strings: pa.Array) -> Chunks:
        _, edges, data = strings.buffers()
        edges = np.frombuffer(edges, np.int64, len(strings) + 1)
        return cls(np.frombuffer(data, np.uint8, edges[-1]), edges)


def _kinds(codes: Tokens) -> Tokens:
    kinds = _KINDS.take(codes)
    if not kinds.all():
        for code in np.flatnonzero(np.bincount(codes[kinds == 0])):
            _KINDS[code] = _KIND.match(chr(code)).lastindex
        kinds = _KINDS.take(codes)
    if (marks := kinds == MARK).any():  # a mark on a letter stays with it
        base = np.maximum.accumulate(np.where(marks, 0, np.arange(len(kinds))))
        kinds[marks] = np.where(kinds[base[marks]] == LETTER, LETTER, SIGN)
    return kinds


def _starts(codes: Tokens) -> Tokens:
    """Where the chunks begin: where the kind of character changes, unless after a lone space."""
    kinds = _kinds(codes)
    begins = np.append(True, kinds[1:] != kinds[:-1]) | (kinds == END)
    leads = begins & (codes == ord(" ")) & np.append(begins[1:] & (kinds[1:] != END), False)
    begins[1:] &= ~leads[:-1]
    starts = np.flatnonzero(begins)
    limits = starts + LONGEST + leads[starts]
    if len(cuts := limits[limits < np.append(starts[1:], len(codes))]):
        return np.append(starts[starts < cuts[0]], cuts[0] + _starts(codes[cuts[0] :]))
    return starts


def chunks_at(text: str, starts: Tokens) -> Chunks:
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        near = text[error.start : error.start + 40]
        raise LabError(f"the text is not valid Unicode near {near!r}") from None
    if len(data) > len(text):
        starts = np.flatnonzero(begins_character(data))[starts]  # from characters to bytes
    return Chunks(np.frombuffer(data, np.uint8), np.append(starts, len(data)))


def chunks_of(blocks: Iterable[str]) -> Iterator[Chunks]:
    """The chunks of a text that arrives in blocks."""
    unfinished = ""
    for block in blocks:
        for at in range(0, len(block), BLOCK):
            text = unfinished + block[at : at + BLOCK]
            starts = _starts(code_points(text))
            unfinished = text[starts[-1] :]
            if len(starts) > 1:
                yield chunks_at(text[: starts[-1]], starts[:-1])
    if unfinished:
        yield chunks_at(unfinished, np.zeros(1, int))


def _joined(strings: list[str]) -> Chunks:
    lengths = np.fromiter(map(len, strings), np.int64)
    return chunks_at("".join(strings), lengths.cumsum() - lengths)


def gpt2_chunks_of(blocks: Iterable[str]) -> Iterator[Chunks]:
    """The chunks of a text that arrives in blocks."""
    unsure: list[str] = []  # the last two may change, as ' and l do when another l follows
    for block in blocks:
        for at in range(0, len(block), BLOCK):
            found = _PATTERN.findall("".join(unsure) + block[at : at + BLOCK], concurrent=False)
            sure, unsure = found[:-2], found[-2:]
            if sure:
                yield _joined(sure)
    if unsure:
        yield _joined(unsure)
