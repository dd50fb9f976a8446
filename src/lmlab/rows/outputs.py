"""Tables of scores as CSV, JSON Lines or Parquet, beside the columns of the input."""

import csv
import json
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK, atomic
from lmlab.core.progress import note

FORMULA = r"^(\s*[-+=@]|[\t\r])"  # a spreadsheet would run such a cell, unless it is a number
NUMBER = r"^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """What has no plain spelling, such as a list, is written as JSON."""
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        cells = [None if cell is None else _json(cell) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.string())


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe tells a spreadsheet that a cell is text."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    cells = _as_text(column)
    runs = pc.and_not(*(pc.match_substring_regex(cells, each) for each in (FORMULA, NUMBER)))
    return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)


def _write_csv(table: pa.Table, file: IO[bytes]) -> None:
    names = _inert(pa.chunked_array([table.column_names])).to_pylist()
    inert = pa.table([*map(_inert, table.columns)], names)
    pa.csv.write_csv(inert, file, pa.csv.WriteOptions(include_header=not file.tell()))


def _write_json_lines(table: pa.Table, file: IO[bytes]) -> None:
    file.writelines(f"{_json(row)}\n".encode() for row in table.to_pylist())


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".jsonl", ".parquet"):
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


def _distinct(names: list[str]) -> list[str]:
    """The input's columns come first, and so keep their names."""
    given: list[str] = []
    for name in names:
        free = name
        if name in given:
            free = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in names + given)
            note(f"The input has a column named {name}, which is kept; the next one is {free}.")
        given.append(free)
    return given


class TableFile:
    """Takes a table in parts. It appears, whole, if `stack` is left with no error."""

    def __init__(self, stack: ExitStack, path: Path, suffix: str = "") -> None:
        self._stack, self._suffix = stack, suffix or path.suffix.lower()
        self._file = stack.enter_context(stack.enter_context(atomic(path)).open("wb"))
        self._names: list[str] = []
        self._parquet: pq.ParquetWriter | None = None

    def add(self, *side_by_side: pa.Table) -> None:
        self._names = self._names or _distinct([*part.column_names for part in side_by_side])
        table = pa.table([*part.columns for part in side_by_side], self._names)
        if self._suffix == ".csv":
            _write_csv(table, self._file)
        elif self._suffix == ".jsonl":
            _write_json_lines(table, self._file)
        else:
            if not self._parquet:
                self._parquet = pq.ParquetWriter(self._file, table.schema)
                self._stack.enter_context(self._parquet)
            self._parquet.write_table(table)
