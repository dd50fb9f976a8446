"""The surprisal of each word, from that of its tokens.

A word is what spaces part, and its tokens include the spaces before it. But a word is not over
until a space follows, so the corrected value (Pimentel and Meister 2024, Oh and Schuler 2024) is

    bits(word) + bits(a space comes next, after the word) - bits(the same, before the word)

As in those papers, the end of the text counts as a space.
"""

import numpy as np
import pyarrow as pa

from lmlab.core.arrays import begins_character, code_points, is_space, run_starts
from lmlab.core.protocol import END_OF_TEXT, WRITTEN_END, Floats, Tokens
from lmlab.rows.sequences import sequence_bits_and_mass
from lmlab.rows.texts import Batch, lengths, sums

WORD_COLUMNS = [["row", "word", "bits", last] for last in ("corrected_bits", "unknown")]


def token_offsets(batch: Batch) -> Tokens:
    """For each place, how many characters of its row begin before it."""
    ends = np.zeros(len(batch.tokens), np.int64)
    ends[batch.is_own] = batch.token_ends
    return np.append(0, ends[:-1])


def _word_starts(batch: Batch, text: str, rows: Tokens, offsets: Tokens) -> Tokens:
    """Which of the scored tokens begin a word. `offsets` are their places in the text."""
    spaces = is_space(code_points(text))
    solid = np.append(0, np.cumsum(~spaces))  # how many characters before each are not spaces
    first_bytes = bytes(piece[0] for piece in batch.model.tokenizer.pieces)
    whole = begins_character(first_bytes)[batch.tokens[batch.places]]
    may_begin = whole & (spaces[offsets] | spaces[offsets - 1])
    # Spaces that end a row stay with its last word.
    row_ends = np.cumsum(lengths(batch.texts) + 1) - 1
    may_begin &= solid[offsets] < solid[row_ends[rows]]
    may_begin[run_starts(rows)] = True
    # Of several tokens in one run of spaces, the first begins the word.
    candidates = np.flatnonzero(may_begin)
    starts = candidates[run_starts(solid[offsets[candidates]] + rows[candidates])]
    return np.union1d(starts, np.flatnonzero(~batch.is_own[batch.places]))  # an end stands alone


def _corrections(batch: Batch, starts: Tokens, ends: Tokens) -> Floats:
    """For words from the places `starts` up to `ends`. It gives the batch its bits on the way."""
    pieces, end = batch.model.tokenizer.pieces, batch.reading.end_text.encode()
    opens = np.array([piece.startswith((b" ", end)) for piece in pieces])
    closes = np.array([piece[-1:].isspace() or piece == end for piece in pieces])
    batch.token_bits, gap = sequence_bits_and_mass(batch.model, batch.tokens, batch.bounds, opens)
    before = gap[starts - 1] * opens[batch.tokens[starts]]
    # A word gets what the next one gives up. The last needs a space too, unless it ends with one.
    is_last = np.isin(ends, batch.bounds)
    unclosed = gap[ends - 1] * ~closes[batch.tokens[ends - 1]]
    return np.where(is_last, unclosed, np.roll(before, -1)) - before


def word_table(batch: Batch, first_row: int) -> pa.Table:
    """A row that has no score has no words."""
    text, places = " ".join([*batch.texts, ""]), batch.places
    row_starts = np.append(0, np.cumsum(lengths(batch.texts) + 1))
    rows = np.arange(len(batch.texts)).repeat(batch.counts)
    offsets = row_starts[rows] + token_offsets(batch)[places]
    bounds = np.append(_word_starts(batch, text, rows, offsets), len(places))
    starts = bounds[:-1]

    limits = np.minimum(np.append(offsets, len(text))[bounds[1:]], row_starts[rows[starts] + 1])
    spans = zip(
        offsets[starts].tolist(), limits.tolist(), batch.is_own[places[starts]], strict=True
    )
    words = [
        text[start:limit].replace(END_OF_TEXT, " ").strip() if is_own else WRITTEN_END
        for start, limit, is_own in spans
    ]
    columns = {"row": first_row + rows[starts], "word": pa.array(words, pa.string())}
    if batch.reading.by_word:  # each token is a whole word, so there is nothing to correct
        unknown = sums(batch.tokens[places] == 0, bounds) > 0
        return pa.table(
            columns | {"bits": sums(batch.token_bits[places], bounds), "unknown": unknown}
        )
    corrections = _corrections(batch, places[starts], places[bounds[1:] - 1] + 1)
    bits = sums(batch.token_bits[places], bounds)
    return pa.table(columns | {"bits": bits, "corrected_bits": bits + corrections})
