"""Cutting text into the chunks that no BPE merge crosses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from lmlab.core.arrays import code_points
from lmlab.core.errors import LabError
from lmlab.core.protocol import Tokens
from lmlab.corpus.parts import BLOCK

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


class Chunks(NamedTuple):
    data: Tokens  # their UTF-8 bytes, end to end
    lengths: Tokens

    def distinct(self) -> tuple["Chunks", Tokens]:
        """Each chunk once, in order of first appearance, and where each is among those."""
        buffers = [None, pa.py_buffer(np.append(0, self.lengths.cumsum())), pa.py_buffer(self.data)]
        coded = pa.Array.from_buffers(pa.large_binary(), len(self.lengths), buffers)
        coded = coded.dictionary_encode()
        _, edges, data = coded.dictionary.buffers()
        edges = np.frombuffer(edges, np.int64, len(coded.dictionary) + 1)
        index = np.frombuffer(coded.indices.buffers()[1], np.int32, len(coded))
        return Chunks(np.frombuffer(data, np.uint8, edges[-1]), np.diff(edges)), index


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


def _chunks(text: str, starts: Tokens) -> Chunks:
    try:
        data = np.frombuffer(text.encode(), np.uint8)
    except UnicodeEncodeError as error:
        near = text[error.start : error.start + 40]
        raise LabError(f"the text is not valid Unicode near {near!r}") from None
    if len(data) > len(text):
        starts = np.flatnonzero(data >> 6 != 0b10)[starts]  # from characters to bytes
    return Chunks(data, np.diff(starts, append=len(data)))


def chunks_of(blocks: Iterable[str]) -> Iterator[Chunks]:
    """The chunks of a text that arrives in blocks."""
    unfinished = ""
    for block in blocks:
        for at in range(0, len(block), BLOCK):
            text = unfinished + block[at : at + BLOCK]
            starts = _starts(code_points(text))
            unfinished = text[starts[-1] :]
            if len(starts) > 1:
                yield _chunks(text[: starts[-1]], starts[:-1])
    if unfinished:
        yield _chunks(unfinished, np.zeros(1, int))
