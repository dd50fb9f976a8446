"""CSV and TSV files, as programs write them and as people save them. Every cell is a string."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.corpus.fields import listed, same_name
from lmlab.corpus.read import MAX_ROW, plain_name, read_blocks, whole_lines
from lmlab.corpus.settings import ReadOptions

NO_DELIMITER = "\ud800"  # no text holds it, so each row is one cell
MAX_TITLES = 10  # rows above the header
NAME = re.compile(r"([^\W\d]\S{0,30}( \S{1,20}){0,2}(?<![.!?,]))?")  # three words at most


class Header(NamedTuple):
    line: int  # how many lines lie above it
    delimiter: str
    names: list[str]
    fits: bool  # whether the next rows have as many cells


def are_names(cells: Iterable[str]) -> bool:
    """As in a header, and unlike numbers and sentences."""
    return all(map(NAME.fullmatch, cells))


def _lines(path: Path, encoding: str, skipped: int = 0) -> Iterator[str]:
    csv.field_size_limit(MAX_ROW)
    blocks = whole_lines(path, encoding, translate=False)
    lines = chain.from_iterable(StringIO(block, newline="") for block in blocks)
    return islice(lines, skipped, None)


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _possible_headers(lines: list[str], delimiter: str) -> Iterator[Header]:
    """The rows that have only titles above them. A title is narrower, or is a single cell."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows, line = [], 0
    for row in reader:
        if not _is_blank(row):
            rows.append((line, row))
        line = reader.line_num
    widest = 0
    for index, (line, row) in enumerate(rows[:MAX_TITLES]):
        filled = max(place for place, cell in enumerate(row, 1) if cell.strip())
        if filled > widest or widest == 1:
            fits = all(len(below) == len(row) for _, below in rows[index + 1 : -1])
            yield Header(line, delimiter if len(row) > 1 else NO_DELIMITER, row, fits)
        widest = max(widest, filled)


def find_header(path: Path, options: ReadOptions) -> Header | None:
    """The row that names the field, or else a row of names that fits, or else the first."""
    lines = list(islice(_lines(path, options.encoding), 50))
    usual = "\t" if plain_name(path).suffix == ".tsv" else ","
    found = [each for delimiter in usual + "\t;,|" for each in _possible_headers(lines, delimiter)]
    found.sort(key=lambda header: (header.line, -len(header.names)))
    field = [*listed(options.field), "text"][0]
    naming = (each for each in found if any(same_name(name, field) for name in each.names))
    fitting = (each for each in found if any(each.names[1:]) and each.fits)
    return next(chain(naming, (each for each in fitting if are_names(each.names)), found), None)


def _kinds(row: list[str]) -> list[tuple[bool, bool]]:
    return [(not cell.strip(), cell.strip().isdigit()) for cell in row]


def _is_quoted(path: Path, encoding: str, header: Header) -> bool:
    """TSV comes in two kinds: one quotes as CSV does, and in the other a quotation mark is text."""
    plain: list[list[str]] = []  # the current row's lines, as the second kind reads them

    def noted(line: str) -> str:
        if plain or '"' in line:
            plain.append(line.rstrip("\r\n").split(header.delimiter))
        return line

    if not any('"' in block for block in read_blocks(path, encoding, translate=False)):
        return False
    lines = map(noted, _lines(path, encoding, header.line))
    rows = csv.reader(lines, delimiter=header.delimiter, strict=True)
    width, doubtful = len(header.names), 0
    try:
        for row in filter(lambda _: plain, rows):
            if len(row) != width:
                return False
            if any(len(cells) != width and cells != [""] for cells in plain):
                return True  # the second kind cannot read this row
            if len(plain) == 1 and any('"' in cell for cell in row if cell in plain[0]):
                return False  # a writer that quotes would have quoted this cell
            if width > 1 and _kinds(row) in map(_kinds, plain[1:]):
                doubtful = doubtful or header.line + rows.line_num - len(plain) + 1
            plain.clear()
    except csv.Error:
        return False
    if doubtful:
        raise LabError(
            f"{path}, line {doubtful}: a quotation mark opens a cell that takes in lines which "
            "look like rows of their own; save the table as CSV or JSON Lines, which leave no doubt"
        )
    return True


def _table(rows: list[list[str]], names: list[str], only: list[str] | None) -> pa.Table:
    places = {name: place for place, name in enumerate(names) if only is None or name in only}
    return pa.table({name: [row[place] for row in rows] for name, place in places.items()})


def _distinct(names: list[str]) -> list[str]:
    """A second `note` becomes `note.1`, as in pandas."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        result.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return result


def tables(path: Path, options: ReadOptions, only: list[str] | None = None) -> Iterator[pa.Table]:
    """The rows in batches, with all their columns or `only` these."""
    if not (header := find_header(path, options)):
        return
    always_quotes = header.delimiter not in ("\t", NO_DELIMITER)
    quote = '"' if always_quotes or _is_quoted(path, options.encoding, header) else None
    lines = _lines(path, options.encoding, header.line)
    names, width = _distinct(header.names), len(header.names)
    spaced = width > 1 and all(name.startswith(" ") for name in names[1:])  # as people type
    reader = csv.reader(
        lines, delimiter=header.delimiter, quotechar=quote, skipinitialspace=spaced, strict=True
    )
    rows: list[list[str]] = []
    size = done = 0
    try:
        next(reader)
        done = reader.line_num
        for row in reader:
            if len(row) == width:
                rows.append(row)
                size += len("".join(row)) + 50 * width  # a string's own weight, in memory
            elif not _is_blank(row):
                line = header.line + done + 1
                raise LabError(
                    f"{path}, line {line}: {len(row)} cells, but the header has {width}; "
                    "mend that row, and put any text that holds the delimiter in quotation marks"
                )
            if size > BLOCK:
                yield _table(rows, names, only)
                rows, size = [], 0
            done = reader.line_num
    except csv.Error as error:
        line = header.line + done + 1
        raise LabError(f"{path}, line {line}: a quotation mark is out of place ({error})") from None
    if rows:
        yield _table(rows, names, only)
