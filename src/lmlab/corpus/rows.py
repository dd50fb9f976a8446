"""The rows of a table and their texts, from JSON, CSV, TSV or Parquet."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa
import pyarrow.parquet

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.corpus import delimited, objects
from lmlab.corpus.fields import (
    NoTextColumn,
    find,
    guess,
    has_name,
    listed,
    same_name,
    sample_of,
    text_in,
)
from lmlab.corpus.read import (
    byte_blocks,
    first_text,
    head,
    named,
    opening,
    plain_name,
    with_newlines,
)
from lmlab.corpus.settings import ReadOptions, StoredOptions

type Texts = list[str | None]  # of a batch of rows; None where a row has none

FORMATS = {
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".csv": "delimited",
    ".tsv": "delimited",
    ".parquet": "parquet",
}
PARQUET = b"PAR1"
SAMPLED_ROWS = 100


def is_named_as_table(path: Path) -> bool:
    return plain_name(path).suffix in FORMATS


def is_table(path: Path, options: ReadOptions) -> bool:
    """By its name, or because the user asked for a field of it."""
    asked = bool(options.field) and not isinstance(options, StoredOptions)
    return asked or is_named_as_table(path)


def _format(path: Path, encoding: str) -> str:
    if is_named_as_table(path):
        return FORMATS[plain_name(path).suffix]
    if head(path).startswith(PARQUET):
        return "parquet"
    return "json" if first_text(path, encoding).lstrip().startswith(("{", "[")) else "delimited"


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, RecursionError) as error:
        raise LabError(f"cannot read {path}: {' '.join(str(error).split())[:200]}") from None


def _parquet(path: Path, only: list[str] | None) -> Iterator[pa.Table]:
    with ExitStack() as stack:
        # Parquet is read from its end. Its name may also tell of the compression inside it.
        with path.open("rb") as file:
            packed = file.read(4) != PARQUET
        if packed:
            copy = stack.enter_context(TemporaryFile())
            copy.writelines(byte_blocks(path))
        size = copy.tell() if packed else path.stat().st_size
        source = copy if packed else path
        table = pa.parquet.ParquetFile(source, buffer_size=BLOCK, pre_buffer=False)
        stack.enter_context(table)
        rows = min(1 + table.metadata.num_rows * BLOCK // size, 1024)
        for batch in table.iter_batches(rows, columns=only, use_threads=False):
            yield pa.table(batch)


def _tables(path: Path, options: ReadOptions, only: list[str] | None = None) -> Iterator[pa.Table]:
    if _format(path, options.encoding) == "parquet":
        return _parquet(path, only)
    return delimited.tables(path, options, only)


def text_fields(path: Path, options: ReadOptions) -> list[str]:
    """The fields that were asked for, or `text`, or the one that plainly is the text."""
    with _plain_errors(path):
        if (kind := _format(path, options.encoding)) == "json":
            batches = ([row for _, row in each] for each in objects.batches(path, options.encoding))
        else:
            batches = (table[:SAMPLED_ROWS].to_pylist() for table in _tables(path, options))
        rows = list(islice(chain.from_iterable(islice(batches, 4)), SAMPLED_ROWS))
    sample = sample_of(rows)
    wanted = listed(options.field)
    if isinstance(options, StoredOptions) and not all(has_name(sample, each) for each in wanted):
        wanted = []  # this table is unlike the model's corpus
    if wanted or has_name(sample, "text"):
        return [find(path, sample, field) for field in wanted or ["text"] if rows]
    if kind == "delimited" and not delimited.are_names(name.strip() for name in sample):
        raise NoTextColumn(
            f"{path} seems to have no header, as it starts with {named([*map(opening, sample)])}; "
            "add a first line that names the text's column `text`, or if that line is the header, "
            "set corpus.field or --field to one of its cells"
        )
    return [guess(sample) or find(path, sample, "text")] if rows else []


def has_field(path: Path, options: ReadOptions) -> bool:
    """Whether the file begins as a table with the field that was asked for."""
    if not options.field:
        return False
    if _format(path, options.encoding) == "delimited":
        header = delimited.find_header(path, options)
        field = listed(options.field)[0]
        return header is not None and any(same_name(name, field) for name in header.names)
    first = listed(options.field)[0].partition(".")[0]
    return head(path).startswith(PARQUET) or f'"{first}"' in first_text(path, options.encoding)


def _texts_in(table: pa.Table, fields: list[str], path: Path, done: int) -> Texts:
    """`done` rows came before these."""
    if len(fields) == 1 and fields[0] in table.column_names:
        column = table[fields[0]]
        if column.type in (pa.string(), pa.large_string()):
            return column.to_pylist()
        if pa.types.is_primitive(column.type) and column.null_count < len(column):
            raise NoTextColumn(f"{path}: the column {fields[0]!r} holds {column.type}, not strings")
    rows = enumerate(table.to_pylist(), done + 1)
    return [text_in(row, fields, f"{path}, row {number}") for number, row in rows]


def read_rows(path: Path, options: ReadOptions) -> Iterator[Texts]:
    """The texts alone, in batches."""
    if not (fields := text_fields(path, options)):
        return
    with _plain_errors(path):
        if _format(path, options.encoding) == "json":
            yield from objects.texts(path, options.encoding, fields)
            return
        done = 0
        for table in _tables(path, options, only=fields):
            yield _texts_in(table, fields, path, done)
            done += len(table)


def _with_texts(path: Path, options: ReadOptions) -> Iterator[tuple[pa.Table, Texts]]:
    fields = text_fields(path, options)
    if _format(path, options.encoding) == "json":
        for table, rows in objects.tables(path, options.encoding):
            yield table, [text_in(row, fields, where, strict=False) for where, row in rows]
        return
    done = 0
    for table in _tables(path, options):
        yield table, _texts_in(table, fields, path, done)
        done += len(table)


def read_table(path: Path, options: ReadOptions) -> Iterator[tuple[pa.Table, Texts]]:
    """Every row with all its columns, in batches of one schema, and its text."""
    with _plain_errors(path):
        for table, texts in _with_texts(path, options):
            yield table, [text and with_newlines(text) for text in texts]


def read_batches(path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    """The columns alone, of a table that need have no field of text."""
    with _plain_errors(path):
        if _format(path, options.encoding) == "json":
            yield from (table for table, _ in objects.tables(path, options.encoding))
        else:
            yield from _tables(path, options)
