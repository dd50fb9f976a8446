"""A table that a library wrote is read back whole, whatever its cells hold."""

import csv
import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmlab.corpus.documents import read_text
from lmlab.corpus.rows import read_batches, read_rows, read_table
from lmlab.corpus.settings import ReadOptions

AWKWARD = st.sampled_from([*'",;|\t\n\r\\ \ufeff\x1f\u2028', "\r\n", "text", "NA", "007", "a b"])
ANY = st.characters(codec="utf-8", exclude_characters="\0")
CELLS = st.lists(st.lists(AWKWARD | AWKWARD | ANY, max_size=8).map("".join), min_size=1, max_size=6)


def with_csv(columns, path, dialect):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, dialect).writerows([columns, *zip(*columns.values(), strict=True)])


WRITERS = {
    "csv.csv": lambda columns, path: with_csv(columns, path, "excel"),
    "csv.tsv": lambda columns, path: with_csv(columns, path, "excel-tab"),
    "pandas.csv": lambda columns, path: pd.DataFrame(columns).to_csv(path, index=False, sep=";"),
    "pandas.tsv": lambda columns, path: pd.DataFrame(columns).to_csv(path, index=False, sep="\t"),
    "pandas.json": lambda columns, path: pd.DataFrame(columns).to_json(path, orient="records"),
    "pandas.jsonl": lambda columns, path: pd.DataFrame(columns).to_json(
        path, orient="records", lines=True, force_ascii=False
    ),
    "pyarrow.csv": lambda columns, path: pa.csv.write_csv(pa.table(columns), path),
    "pyarrow.parquet": lambda columns, path: pq.write_table(pa.table(columns), path),
}


def whole(path, **options):
    tables, texts = zip(*read_table(Path(path), ReadOptions(**options)), strict=True)
    return pa.concat_tables(tables), [text for batch in texts for text in batch]


@pytest.mark.parametrize("name", WRITERS)
@given(CELLS, st.sampled_from([["text"], ["id", "text"], ["text", "id", "note"]]))
def test_any_cells_are_read_back(name, cells, names):
    every = {"id": [f"{n:03}" for n in range(len(cells))], "text": cells, "note": cells[::-1]}
    WRITERS[name](columns := {key: every[key] for key in names}, name)
    table, texts = whole(name)
    assert table.to_pydict() == columns
    assert texts == [re.sub("\r\n?", "\n", cell) for cell in cells]
    assert "".join(read_text(Path(name), ReadOptions())) == "\0".join(filter(None, texts))


def test_ragged_json_has_one_schema_and_loses_no_row():
    first = {"text": "x" * 1000, "id": 1, "score": 1, "tags": [], "meta": {"a": 1}, "none": {}}
    last = {"id": "b", "score": 0.5, "tags": ["new"], "meta": {"b": "c"}, "big": 10**30}
    Path("a.jsonl").write_text((json.dumps(first) + "\n") * 2000 + json.dumps(last))
    table, texts = whole("a.jsonl")
    assert texts == [first["text"]] * 2000 + [None]
    assert table.take([0, 2000]).drop_columns("text").to_pydict() == {
        "id": ["1", "b"],
        "score": [1.0, 0.5],
        "tags": [[], ["new"]],
        "meta": [{"a": 1, "b": None}, {"a": None, "b": "c"}],
        "none": ["{}", None],
        "big": [None, str(10**30)],
    }


def test_a_row_with_unsound_text_is_handed_on():
    texts = ["a\0b", "\ud83d", "", None]
    Path("a.json").write_text(json.dumps([{"text": text} for text in texts]))
    assert whole("a.json")[1] == texts


@pytest.mark.parametrize("name", WRITERS)
def test_columns_are_read_in_batches_with_no_field_of_text(name):
    columns = {key: [f"{key}, {n} " * 60 for n in range(2000)] for key in ("good", "bad")}
    WRITERS[name](columns, name)
    batches = list(read_batches(Path(name), ReadOptions()))
    assert len(batches) > 1 and pa.concat_tables(batches).to_pydict() == columns


def test_a_space_typed_after_each_comma_is_no_part_of_the_text():
    Path("typed.csv").write_text('id, text\n1, The cat sat.\n2, "A dog, barking."\n')
    assert [*read_rows(Path("typed.csv"), ReadOptions())] == [["The cat sat.", "A dog, barking."]]
