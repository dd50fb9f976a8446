"""JSON objects as the rows of a table: one on each line, or all in one array."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from lmlab.core.errors import LabError
from lmlab.core.params import Json
from lmlab.corpus.fields import NoTextColumn, text_in
from lmlab.corpus.read import MAX_ROW, first_text, limited, plain_name, read_blocks, whole_lines

type Placed = list[tuple[str, Json]]  # rows, each with where it is in the file
UNFIT = (pa.ArrowException, OverflowError, UnicodeError)


def _fault(path: Path, message: str) -> LabError:
    """Few files named .json are tables, so a folder's may be passed over."""
    return NoTextColumn(message) if plain_name(path).suffix == ".json" else LabError(message)


def _is_array(path: Path, encoding: str) -> bool:
    return first_text(path, encoding).lstrip().startswith("[")


def _in_array(path: Path, encoding: str) -> Iterator[Placed]:
    what = f"{path}, an array that `jq -c '.[]'` would turn into lines,"
    data = b"".join(limited(map(str.encode, read_blocks(path, encoding)), MAX_ROW, what))
    try:
        rows = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _fault(path, f"{path} is not one whole JSON array: {error}") from None
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise _fault(path, f'{path}, row {number}: not an object, such as {{"text": ...}}')
    for batch in batched(enumerate(rows, 1), 1024, strict=False):
        yield [(f"{path}, row {number}", row) for number, row in batch]


def _blocks(path: Path, encoding: str) -> Iterator[tuple[str, int]]:
    """Whole lines, with the number of the first."""
    first = 1
    for lines in whole_lines(path, encoding):
        if lines.strip():
            yield lines, first
        first += lines.count("\n")


def _on_lines(path: Path, lines: str, first: int) -> Placed:
    rows, name = [], str(path)
    for number, line in enumerate(lines.split("\n"), first):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            row = None
        if not isinstance(row, dict):
            advice = "a table has one on each line, or is one array of them"
            raise _fault(path, f"{path}, line {number}: not one whole JSON object; {advice}")
        rows.append((f"{name}, line {number}", row))
    return rows


def batches(path: Path, encoding: str) -> Iterator[Placed]:
    if _is_array(path, encoding):
        return _in_array(path, encoding)
    return (_on_lines(path, lines, first) for lines, first in _blocks(path, encoding))


def _plain_strings(lines: str, field: str) -> list[str | None] | None:
    """The usual case, at pyarrow's speed. It names no line, and takes a missing key for a null."""
    data = lines.encode()
    blocks = pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    schema = pa.schema([(field, pa.string())])
    parsing = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore")
    with suppress(pa.ArrowInvalid, UnicodeDecodeError):
        strings = pa.json.read_json(pa.BufferReader(data), blocks, parsing)[field]
        if not strings.null_count:
            return strings.to_pylist()
    return None


def texts(path: Path, encoding: str, fields: list[str]) -> Iterator[list[str | None]]:
    if _is_array(path, encoding):
        for rows in _in_array(path, encoding):
            yield [text_in(row, fields, where) for where, row in rows]
        return
    for lines, first in _blocks(path, encoding):
        if len(fields) == 1 and (strings := _plain_strings(lines, fields[0])):
            yield strings
        else:
            yield [text_in(row, fields, where) for where, row in _on_lines(path, lines, first)]


def _widened(kind: pa.DataType | None, values: list[Any]) -> pa.DataType | None:
    """The type that holds these values too, or None if there is none."""
    if kind is None:
        return None
    try:
        schemas = [pa.schema({"column": each}) for each in (kind, pa.array(values).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except UNFIT:
        return None


def _written(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def _column(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """Values of mixed types are given as JSON. So is `{}`, for which Parquet has no type."""
    if kind is None or "struct<>" in str(kind):
        return pa.array(map(_written, values), pa.string())
    return pa.array(values, kind)


def tables(path: Path, encoding: str) -> Iterator[tuple[pa.Table, Placed]]:
    """The rows in batches. A first pass finds the columns, so that every batch has the same."""
    kinds: dict[str, pa.DataType | None] = {}
    for rows in batches(path, encoding):
        for key in dict.fromkeys(chain.from_iterable(row for _, row in rows)):
            kinds[key] = _widened(kinds.get(key, pa.null()), [row.get(key) for _, row in rows])
    for rows in batches(path, encoding):
        columns = {key: _column([row.get(key) for _, row in rows], kinds[key]) for key in kinds}
        yield pa.table(columns), rows
