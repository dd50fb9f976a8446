"""The text in the rows of a table: JSON Lines, CSV, TSV or Parquet."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from io import StringIO
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.core.params import Json
from lmlab.corpus.read import byte_blocks, named, open_bytes, plain_name, read_blocks, saved
from lmlab.corpus.settings import ReadOptions

Rows = Iterator[list[str | None]]  # in batches; None is an empty cell
MAX_ROW = 1 << 28  # characters
UNIT_SEPARATOR = "\x1f"
SURROGATE = re.compile("[\ud800-\udfff]")


class NoTextColumn(LabError):
    """The table may be sound, but nothing says where its text is."""


def _column(path: Path, columns: list[str], strings: list[str], field: str | None) -> str:
    """The column that was asked for, or `text`, or the only one of strings."""
    wanted = field or "text"
    alike = [name for name in columns if name.strip().casefold() == wanted.casefold()]
    found = [name for name in alike if name == wanted] or alike or ([] if field else strings)
    if len(found) != 1:
        raise NoTextColumn(
            f"{path} has {'several columns' if alike else 'no column'} named {wanted!r}; set "
            f"corpus.field or --field to one of its columns: {named([*map(repr, columns)])}"
        )
    return found[0]


def _holds_strings(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _column_in(path: Path, schema: pa.Schema, field: str | None) -> str:
    strings = [column.name for column in schema if _holds_strings(column.type)]
    return _column(path, schema.names, strings, field)


def _whole_lines(path: Path, encoding: str) -> Iterator[str]:
    """The file in blocks that end where a line does."""
    held: list[str] = []
    for block in read_blocks(path, encoding):
        lines, newline, rest = block.rpartition("\n")
        if newline:
            yield "".join([*held, lines, newline])
            held.clear()
        held.append(rest)
        if sum(map(len, held)) > MAX_ROW:
            raise LabError(f"{path} has a row past the limit of {MAX_ROW:,} characters")
    yield "".join(held)


def _json_objects(path: Path, lines: str, first: int) -> Iterator[tuple[str, Json]]:
    """Each row, and where it is."""
    for number, line in enumerate(lines.split("\n"), first):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            row = None
        if not isinstance(row, dict):
            # Few files named .json are tables, so a folder's may be passed over.
            fault = NoTextColumn if plain_name(path).suffix == ".json" else LabError
            message = f"{where}: not one whole JSON object"
            if line.lstrip().startswith("["):
                message += "; `jq -c '.[]'` turns an array into lines"
            raise fault(message)
        yield where, row


def _json_column(path: Path, lines: str, first: int, field: str | None) -> str:
    rows = [row for _, row in islice(_json_objects(path, lines, first), 100)]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    strings = [key for key in columns if any(isinstance(row.get(key), str) for row in rows)]
    return _column(path, columns, strings, field)


def _json_strings(path: Path, lines: str, first: int, name: str) -> list[str | None]:
    data = lines.encode()
    blocks = pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    schema = pa.schema([(name, pa.string())])
    parsing = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore")
    with suppress(pa.ArrowInvalid, UnicodeDecodeError):
        texts = pa.json.read_json(pa.BufferReader(data), blocks, parsing)[name]
        if not texts.null_count:
            return texts.to_pylist()
    # Pyarrow names no line, takes a missing key for a null, and refuses a row of over 1 MB.
    return [_json_string(where, row, name) for where, row in _json_objects(path, lines, first)]


def _json_string(where: str, row: Json, name: str) -> str | None:
    if name not in row or not isinstance(text := row[name], str | None):
        raise LabError(f"{where}: the row has no string named {name!r}")
    if text and SURROGATE.search(text):
        raise LabError(f"{where}: half of a surrogate pair, which is no character")
    return text


def _json_lines(path: Path, options: ReadOptions) -> Rows:
    name, line = None, 1
    for lines in _whole_lines(path, options.encoding):
        if lines.strip():
            if name is None:
                name = _json_column(path, lines, line, options.field)
            yield _json_strings(path, lines, line, name)
        line += lines.count("\n")


def _delimiter(path: Path, options: ReadOptions) -> str:
    """The suffix's, unless the header has more of another: spreadsheets often write semicolons."""
    header = next(_whole_lines(path, options.encoding)).lstrip("\n").partition("\n")[0]
    if header.strip('" ').casefold() == (options.field or "text").casefold():
        return UNIT_SEPARATOR  # with one column, a comma is just text
    usual = "\t" if plain_name(path).suffix == ".tsv" else ","
    return max(usual + "\t;,|", key=header.count)


def _longest_row(path: Path, encoding: str, delimiter: str, quoted: bool) -> int:
    """Checks every row, as pyarrow lets a stray quote swallow later ones, and names no line."""
    csv.field_size_limit(MAX_ROW)
    lines = (line for block in _whole_lines(path, encoding) for line in StringIO(block))
    rows = csv.reader(lines, delimiter=delimiter, quotechar='"' if quoted else None, strict=True)
    width, longest, line = 0, 0, 1
    try:
        for row in rows:
            width = width or len(row)
            if len(row) != width and "".join(row).strip():
                cells = f"{len(row)} cells, but the header, which must come first, has {width}"
                raise LabError(f"{path}, line {line}: {cells}")
            longest, line = max(longest, sum(map(len, row)) + width), rows.line_num + 1
    except csv.Error as error:
        if quoted and plain_name(path).suffix == ".tsv":
            raise
        raise LabError(f"{path}, line {line}: a quotation mark is out of place ({error})") from None
    return longest


def _delimited(path: Path, options: ReadOptions) -> Rows:
    delimiter, quoted = _delimiter(path, options), True
    try:
        longest = _longest_row(path, options.encoding, delimiter, quoted)
    except csv.Error:  # TSV comes in two kinds, and in this one a quotation mark is just text
        quoted = False
        longest = _longest_row(path, options.encoding, delimiter, quoted)
    if not longest:
        return
    size = BLOCK + 4 * longest  # a row must fit in a block, at up to four bytes a character
    quote = '"' if quoted else False
    blocks = pa.csv.ReadOptions(use_threads=False, block_size=size, encoding=options.encoding)
    parsing = pa.csv.ParseOptions(delimiter=delimiter, quote_char=quote, newlines_in_values=True)
    parsing.invalid_row_handler = lambda _: "skip"  # only blank lines are left to be invalid
    with open_bytes(path) as file, pa.csv.open_csv(file, blocks, parsing) as table:
        name = _column_in(path, table.schema, options.field)
    only = pa.csv.ConvertOptions(column_types={name: pa.string()}, include_columns=[name])
    with open_bytes(path) as file, pa.csv.open_csv(file, blocks, parsing, only) as table:
        yield from (batch[0].to_pylist() for batch in table)


def _parquet(path: Path, options: ReadOptions) -> Rows:
    with ExitStack() as stack:
        # Parquet is read from its end. Its name may also tell of the compression inside it.
        with path.open("rb") as file:
            packed = file.read(4) != b"PAR1"
        plain = stack.enter_context(saved(byte_blocks(path), "table")) if packed else path
        table = pa.parquet.ParquetFile(plain, buffer_size=BLOCK, pre_buffer=False)
        stack.enter_context(table)
        name = _column_in(path, table.schema_arrow, options.field)
        if not _holds_strings(kind := table.schema_arrow.field(name).type):
            raise NoTextColumn(f"{path}: the column {name!r} holds {kind}, not strings")
        rows = min(1 + table.metadata.num_rows * BLOCK // plain.stat().st_size, 1024)
        for batch in table.iter_batches(rows, columns=[name], use_threads=False):
            yield batch[0].to_pylist()


READERS: dict[str, Callable[[Path, ReadOptions], Rows]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_lines,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".parquet": _parquet,
}


def is_table(path: Path) -> bool:
    return plain_name(path).suffix in READERS


def read_rows(path: Path, options: ReadOptions) -> Rows:
    try:
        yield from READERS[plain_name(path).suffix](path, options)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise LabError(f"cannot read {path}: {' '.join(str(error).split())[:200]}") from None
