"""Scoring a file: as one running text, or as rows that are each read alone."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lmlab.core.errors import LabError
from lmlab.core.files import refuse_foreign
from lmlab.core.progress import note, progress
from lmlab.core.protocol import END_OF_TEXT, Tokens
from lmlab.corpus.documents import joined, parted, read_text
from lmlab.corpus.read import named, rereadable
from lmlab.corpus.rows import is_table, read_table, text_fields
from lmlab.corpus.settings import ReadOptions
from lmlab.report.page import MAX_SHOWN, ShadedScore, is_page, shaded_page
from lmlab.rows.texts import Batch, Reading, checked, lengths, within
from lmlab.rows.tokens import sequences, token_table
from lmlab.rows.words import WORD_COLUMNS, word_table
from lmlab.scoring.tables import TOKEN_COLUMNS, Score, token_rows, written
from lmlab.scoring.texts import ScoredText, Tally
from lmlab.scoring.windows import sliding
lazy from lmlab.rows.outputs import TableFile, check_format, columns_of

MAX_DOCUMENT = 1 << 25  # characters, since a row is held whole
MAX_NOTES = 5
ROW_COLUMNS = re.compile(r"(^|,)bits,bpc,perplexity,tokens,(unknown,)?error$")
type Blocks = Callable[[], Iterable[str]]  # gives a text, as often as it is called
type Batches = Iterator[tuple[pa.Table, Batch]]  # each with the input's own columns


def _is_row_table(path: Path) -> bool:
    return bool(ROW_COLUMNS.search(",".join(re.sub(r"_\d+$", "", n) for n in columns_of(path))))


def _is_word_table(path: Path) -> bool:
    return columns_of(path) in WORD_COLUMNS


def _is_token_table(path: Path) -> bool:
    try:
        return set(pq.read_schema(path).names) - {"row"} == TOKEN_COLUMNS
    except pa.ArrowException:
        return False


@dataclass(frozen=True)
class Outputs:
    """The files to write beside the total."""

    title: str = ""  # of the page
    rows: Path | None = None
    words: Path | None = None
    tokens: Path | None = None
    html: Path | None = None

    def check(self, source: Path) -> None:
        paths = [self.rows, self.words, self.tokens, self.html]
        resolved = [path.resolve() for path in (source, *paths) if path]
        if len(set(resolved)) < len(resolved):
            raise LabError("the text and each output must be different files")
        for table in filter(None, (self.rows, self.words)):
            check_format(table)
        tests = [_is_row_table, _is_word_table, _is_token_table, is_page]
        for path, is_ours in zip(paths, tests, strict=True):
            if path:
                refuse_foreign(path, is_ours)


@dataclass(frozen=True)
class RowsScore(Score):
    """The total of the rows that could be scored."""

    rows: int = 0  # all of them
    unscored: int = 0


class ShadedRows(RowsScore, ShadedScore):
    pass


class Total:
    """Adds up batches. With `explain` it says on stderr why the first few rows have no score."""

    def __init__(self, reading: Reading, explain: bool) -> None:
        self.reading, self.explain = reading, explain
        self.bits, self.tally = 0.0, Tally()
        self.rows = self.unscored = self.tokens = self.unknown = 0
        self.reasons: list[str] = []
        self.shown: list[Tokens] = []

    def add(self, batch: Batch) -> None:
        for row in sorted(batch.faults)[: MAX_NOTES - len(self.reasons)]:
            self.reasons.append(f"row {self.rows + row}: {batch.faults[row]}")
        for sequence in sequences(batch):
            if (room := MAX_SHOWN - sum(map(len, self.shown)) + len(self.shown)) <= 0:
                break
            self.shown.append(sequence[: 1 + room].copy())
        self.rows += len(batch.texts)
        self.unscored += len(batch.faults)
        self.bits += float(np.nansum(batch.bits))
        self.tokens += int(batch.counts.sum())
        self.unknown += int(batch.unknown.sum())
        texts = [batch.texts[row] for row in np.flatnonzero(batch.scored).tolist()]
        after = END_OF_TEXT if self.reading.end else " "
        list(self.tally.counting([after.join([*texts, ""])]))

    def score(self) -> Score:
        if not self.tokens:
            why = f"no row can be scored; {self.reasons[0]}" if self.rows else "the text is empty"
            raise LabError(why)
        if self.explain and self.unscored:
            for reason in self.reasons:
                note(f"Not scored: {reason}")
            note("Rows count from 0. --rows OUT gives each one's score, or why it has none.")
        tally = self.tally
        added = 0 if self.reading.end else self.rows - self.unscored  # the spaces after the rows
        words = tally.words if self.reading.by_word or tally.has_words else 0
        sizes = (tally.characters - added, tally.bytes - added, self.tokens, words, self.unknown)
        score = ShadedRows(self.bits, *sizes, rows=self.rows, unscored=self.unscored)
        return score.showing(self.reading.model, self.shown)


def _table_batches(reading: Reading, path: Path, options: ReadOptions) -> Batches:
    for columns, cells in read_table(path, options):
        texts, faults = checked(cells)
        for part in reading.batches(lengths(texts)):
            yield columns[part], Batch(reading, texts[part], within(faults, part))


def _alone(reading: Reading, batches: Batches, out: Outputs) -> Score:
    total = Total(reading, explain=not out.rows)
    with ExitStack() as stack, progress("rows") as bar:
        rows = out.rows and TableFile(stack, out.rows)
        words = out.words and TableFile(stack, out.words)
        tokens = out.tokens and TableFile(stack, out.tokens, ".parquet")
        page = out.html and stack.enter_context(shaded_page(out.html, reading.model, out.title))
        for columns, batch in batches:
            if words and batch.scored.any():  # first, as it finds the tokens' bits on its way
                words.add(word_table(batch, total.rows))
            if rows:
                rows.add(columns, batch.table())
            if tokens and batch.scored.any():
                tokens.add(token_table(batch, total.rows))
            if page:
                page.add_rows(list(sequences(batch)))
            total.add(batch)
            bar.update(len(batch.texts))
        return total.score()


def _running(reading: Reading, read: Blocks, out: Outputs) -> Score:
    """One text of any length, which is never held whole."""
    model, text = reading.model, ScoredText(reading.model, read, shows_progress=True)
    if not (out.html or out.tokens):
        return ShadedScore.of(text)
    with ExitStack() as stack:
        if out.html:
            page = stack.enter_context(shaded_page(out.html, model, out.title))
            predictions = page.passing(sliding(model, text.tokens), text.tokens)
            parts = text.placed(text.shown(token_rows(model.tokenizer, predictions, text.tokens)))
        else:
            parts = text.rows()
        return ShadedScore.of(text, written(parts, out.tokens) if out.tokens else parts)


def _documents(blocks: Iterable[str], as_one: bool) -> Iterator[list[str]]:
    held = ""
    for block in blocks:
        *documents, held = [held + block] if as_one else (held + block).split(END_OF_TEXT)
        if len(held) > MAX_DOCUMENT:
            raise LabError(
                f"a document is past the limit of {MAX_DOCUMENT:,} characters for a row; part it "
                "with --separator, or give --stream without --words and --end"
            )
        if documents:
            yield documents
    if held:
        yield [held]


def _document_batches(reading: Reading, blocks: Iterable[str], as_one: bool) -> Batches:
    for texts in _documents(blocks, as_one):
        for part in reading.batches(lengths(texts)):
            yield pa.table({"text": texts[part]}), Batch(reading, texts[part], {})


def _score_blocks(reading: Reading, read: Blocks, stream: bool, out: Outputs) -> Score:
    """A running text that needs its words or its end is one long row."""
    is_one_text = stream or not any(END_OF_TEXT in block for block in read())
    if is_one_text and not (out.rows or out.words or reading.end):
        return _running(reading, read, out)
    return _alone(reading, _document_batches(reading, read(), is_one_text), out)


def score_string(reading: Reading, text: str, stream: bool) -> Score:
    if not isinstance(text, str):
        raise LabError(f"score_text takes a string, not {type(text).__name__}; see score_texts")

    def read() -> Iterator[str]:
        return joined([parted([text], reading.separator)])

    return _score_blocks(reading, read, stream, Outputs())


def score_file(
    reading: Reading, file: Path, options: ReadOptions, stream: bool, out: Outputs
) -> Score:
    if stream and out.rows:
        raise LabError("--stream reads the file as one text, so it has no --rows; drop one of them")
    out.check(file)
    with rereadable(file) as path:
        if is_table(path, options) and (fields := text_fields(path, options)) not in ([], ["text"]):
            note(f"Scoring {named([*map(repr, fields)])} of {file}; --field names another.")
        if is_table(path, options) and not stream:
            return _alone(reading, _table_batches(reading, path, options), out)
        return _score_blocks(reading, partial(read_text, path, options), stream, out)
