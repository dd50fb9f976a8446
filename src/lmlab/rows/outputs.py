"""Tables of scores as CSV, JSON Lines or Parquet, beside the columns of the input."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK, atomic
from lmlab.rows.progress import note

FORMULA = r"^(\s*[-+=@]|[\t\r])"  # a spreadsheet would run such a cell, unless it is a number
NUMBER = r"^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    cells = (c if isinstance(c, str | None) else _json(c) for c in column.to_pylist())
    return pa.array(cells, pa.string())


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Anything can be text: what has no plain spelling is written as JSON."""
    try:
        return column.cast(kind, safe=kind == pa.string())
    except pa.ArrowException:
        return _as_text(column)


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe tells a spreadsheet that a cell is text."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    cells = _cast(column, pa.string())
    runs = pc.and_not(*(pc.match_substring_regex(cells, each) for each in (FORMULA, NUMBER)))
    return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    for index, table in enumerate(tables):
        names = _inert(pa.chunked_array([table.column_names])).to_pylist()
        inert = pa.table([*map(_inert, table.columns)], names)
        pa.csv.write_csv(inert, file, pa.csv.WriteOptions(include_header=index == 0))


def _write_json_lines(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    for table in tables:
        file.writelines(f"{_json(row)}\n".encode() for row in table.to_pylist())


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


WRITERS: dict[str, Callable[[Iterator[pa.Table], IO[bytes]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise LabError(f"{path} must end in .csv, .jsonl or .parquet, which chooses its format")


def columns_of(path: Path) -> list[str]:
    """Of a file that is there already; none if it is not such a table."""
    try:
        if path.suffix.lower() == ".parquet":
            return pq.read_schema(path).names
        with path.open(encoding="utf-8", newline="") as file:
            if path.suffix.lower() == ".csv":
                return next(csv.reader(file))
            return list(json.loads(file.readline(256 * BLOCK)).keys())
    except ValueError, AttributeError, csv.Error, pa.ArrowException:
        return []


def _widened(known: pa.DataType, kind: pa.DataType) -> pa.DataType:
    """A type that holds both."""
    schemas = [pa.schema({"column": each}) for each in (known, kind)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _free(name: str, taken: list[str]) -> str:
    if name not in taken:
        return name
    free = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)
    note(f"The input has a column named {name}, which is kept; the new one is {free}.")
    return free


class Spool:
    """Holds a table's parts on disk, since a late row of JSON may bring a new column or type."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._parts = file, 0
        self._types: dict[tuple[str, int], pa.DataType] = {}  # of the input's columns
        self._ours: list[str] = []

    def _keyed(self, table: pa.Table) -> dict[tuple[str, int], pa.ChunkedArray]:
        """The input's columns, by name and by how many before them have the same name."""
        names = table.column_names[: -len(self._ours)]
        return {(name, names[:at].count(name)): table[at] for at, name in enumerate(names)}

    def add(self, ours: pa.Table, theirs: pa.Table | None = None) -> None:
        self._ours, table = ours.column_names, ours
        if theirs is not None:
            table = pa.table(theirs.columns + ours.columns, theirs.column_names + self._ours)
        for key, column in self._keyed(table).items():
            self._types[key] = _widened(self._types.get(key, pa.null()), column.type)
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table)
        self._parts += 1

    def tables(self) -> Iterator[pa.Table]:
        """All with the same columns, of which no two have the same name."""
        names: list[str] = []
        for name in [*(name for name, _ in self._types), *self._ours]:
            names.append(_free(name, names))
        self._file.seek(0)
        for _ in range(self._parts):
            table = pa.ipc.open_stream(self._file).read_all()
            theirs, nothing = self._keyed(table), pa.nulls(len(table))
            columns = [_cast(theirs.get(key, nothing), kind) for key, kind in self._types.items()]
            yield pa.table(columns + table.columns[len(theirs) :], names)


@contextmanager
def table_file(path: Path, suffix: str = "") -> Iterator[Spool]:
    """The file appears, whole, once the block has succeeded."""
    with (
        atomic(path) as scratch,
        scratch.open("wb") as file,
        TemporaryFile(dir=path.parent) as held,
    ):
        spool = Spool(held)
        yield spool
        try:
            WRITERS[suffix or path.suffix.lower()](spool.tables(), file)
        except pa.ArrowException as error:
            raise LabError(f"cannot write {path}: {error}; try .jsonl") from None
