"""Finding the documents that repeat an earlier one, wholly or nearly.

Spacing never counts. Whole copies have the same hash. Near copies are found by MinHash (Broder,
1997): hash every passage of a document, and keep only the least. Two documents have the same
least hash about as often as a passage of either is in both. So a few dozen such hashes, the
document's sketch, tell what share of their passages two documents have in common.
A pair that the sketches find is then compared in full.
"""

from collections.abc import Iterator

import numpy as np

from lmlab.core.arrays import MIX, in_shared_passage, passage_hashes
from lmlab.core.protocol import Tokens
from lmlab.corpus.packed import END, Packed, blocks_of, digests

SPACES = b" \t\n\v\f"
PASSAGE = 24  # bytes, so about five words
SHORTEST = 300  # bytes; a shorter document has too few passages for a sketch
SKETCH, BAND = 32, 4  # hashes in a sketch, and how many must agree for a closer look
NEAR = 0.8  # the share of passages that near copies have in common
MAX_NEW = 0.01  # the share of a near copy that may be its own, as corrections are
BOOK = 100_000  # bytes; past this the sketch alone decides, as editions differ in their prefaces
EMPTY = np.iinfo(np.uint32).max


def _unspaced(text: Packed) -> Iterator[bytes]:
    return (block.translate(None, SPACES) for block in blocks_of(text.path, size=1 << 18))


def _passages(block: bytes) -> tuple[Tokens, Tokens]:
    """Where a quarter of the passages start, chosen by how they begin, and their hashes."""
    count = len(block) - PASSAGE + 1
    openings = np.ndarray(count, "<u4", block, strides=1)  # the four bytes at each place
    starts = np.flatnonzero(openings * np.uint32(0x9E3779B1) < 1 << 30)
    eights = np.ndarray(len(block) - 7, "<u8", block, strides=1)
    return starts, passage_hashes(eights, PASSAGE, width=8)[starts] * MIX


def _sketches(text: Packed, long: Tokens) -> Tokens:
    """Of the `long` documents. A hash's top bits say which of the minima it competes for."""
    row_of = np.full(len(text), len(long))  # the other documents share a spare row
    row_of[long] = np.arange(len(long))
    sketches = np.full((len(long) + 1) * SKETCH, EMPTY, np.uint32)
    document = 0
    for block in _unspaced(text):
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == END[0])
        if len(block) >= PASSAGE:
            starts, hashes = _passages(block)
            passages = np.diff(starts.searchsorted(ends), prepend=0, append=len(starts))
            rows = np.repeat(row_of[document : document + len(ends) + 1], passages)
            room = np.repeat(np.append(ends, len(block)), passages) - starts
            rows[room < PASSAGE] = len(long)  # these run on into the next document
            columns = (hashes // np.uint64((1 << 64) // SKETCH)).astype(np.int64)
            values = (hashes >> np.uint64(24)).astype(np.uint32)
            np.minimum.at(sketches, rows * SKETCH + columns, values)
        document += len(ends)
    return sketches.reshape(-1, SKETCH)[:-1]


def _first_alike(keys: Tokens) -> Tokens:
    """For each key, where it first occurs."""
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first[which]


def _resembled(sketches: Tokens) -> Tokens:
    """For each sketch, an earlier one that is much like it, or else itself.

    Comparing all pairs would be quadratic, so compare those that agree on a band of hashes.
    """
    like = np.arange(len(sketches))
    for band in np.hsplit(sketches, SKETCH // BAND):
        first = _first_alike(band @ MIX ** np.arange(1, BAND + 1, dtype=np.uint64))
        later = np.flatnonzero(first < np.arange(len(first)))
        ours, theirs = sketches[later], sketches[first[later]]
        shared = ((ours == theirs) & (ours != EMPTY)).sum(1)
        either = ((ours != EMPTY) | (theirs != EMPTY)).sum(1)
        near = later[shared >= NEAR * np.maximum(either, SKETCH // 2)]
        like[near] = first[near]
    return like


def _adds_nothing(later: bytes, earlier: bytes) -> bool:
    """A document with an end or a part of its own is no copy, however long a preamble it shares."""
    later, earlier = later.translate(None, SPACES), earlier.translate(None, SPACES)
    if later[-PASSAGE:] not in earlier:
        return False
    ours, theirs = np.frombuffer(later, np.uint8), np.frombuffer(earlier, np.uint8)
    return bool(in_shared_passage(ours, [theirs], PASSAGE).mean() >= 1 - MAX_NEW)


def originals(text: Packed) -> Tokens:
    """The documents that are not copies, in order."""
    if len(text) == 1:
        return np.zeros(1, np.int64)
    sizes = text.stops - text.starts
    is_copy = _first_alike(digests(_unspaced(text))) < np.arange(len(text))
    long = np.flatnonzero(~is_copy & (sizes >= SHORTEST))
    like = long[_resembled(_sketches(text, long))]
    with text.path.open("rb") as file:

        def read(document: int) -> bytes:
            file.seek(text.starts[document])
            return file.read(sizes[document])

        for later, earlier in zip(long[like < long], like[like < long], strict=True):
            is_copy[later] = sizes[later] > BOOK or _adds_nothing(read(later), read(earlier))
    return np.flatnonzero(~is_copy)


def share_repeated(text: Packed, other: Packed) -> float:
    """The share of a text that lies in documents which the other has too."""
    repeated = np.isin(digests(_unspaced(text)), digests(_unspaced(other)))
    return float(text.lengths[repeated].sum() / text.lengths.sum())
