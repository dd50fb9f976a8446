"""The same documents, however they are stored."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import packed, stories, write
from hypothesis import given
from hypothesis import strategies as st

from lmlab.core.errors import LabError
from lmlab.corpus import read
from lmlab.corpus.documents import joined, parted, read_text
from lmlab.corpus.settings import ReadOptions

DOCUMENTS = [
    *stories(30),
    '"Well," she said;\t\\n \u2028 中文 🐕\n\n end ',
    "NA",
    "12",
    "2024-01-02",
]
TEXT = "\0".join(DOCUMENTS)


def rows(documents, name="text"):
    return [{"id": n, name: text, "source": "web"} for n, text in enumerate(documents)]


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=row["id"] % 2) + "\n" for row in rows).encode()


def delimited(rows, delimiter=","):
    writer = csv.DictWriter(file := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue().encode()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), row_group_size=7)
    return file.getvalue()


TABLES = {
    "jsonl": json_lines,
    "csv": delimited,
    "tsv": lambda rows: delimited(rows, "\t"),
    "parquet": parquet,
}
CONTAINERS = TABLES | {
    "txt": lambda rows: "\n<|endoftext|>\n".join(row["text"] for row in rows).encode(),
    "CSV": lambda rows: b"\xef\xbb\xbf" + delimited(rows, ";").replace(b"text", b" Text", 1),
    "json": lambda rows: b"\xef\xbb\xbf\r\n" + json_lines(rows).replace(b"\n", b"\r\n\r\n"),
}
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


def text_of(name, content, **settings):
    write({name: content}, ".")
    return "".join(read_text(Path(name), ReadOptions(**settings)))


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_container_gives_the_same_text_to_train_on_and_to_score(kind):
    for suffix, pack in PACKERS.items():
        name = f"a.{kind}{suffix}"
        assert text_of(name, pack(CONTAINERS[kind](rows(DOCUMENTS)))) == TEXT == packed(name).text


def test_so_does_a_folder():
    write({f"{n}.txt": text for n, text in enumerate(DOCUMENTS)})
    write({"a.parquet": parquet(rows(DOCUMENTS))}, ".")
    assert packed("in") == packed("a.parquet")


@given(st.lists(st.text('a",;\t\\\n\r é🐕\u2028\x85', max_size=9), min_size=1, max_size=6))
def test_awkward_cells(cells):
    expected = "\0".join(re.sub("\r\n?", "\n", cell) for cell in cells if cell)
    for kind, table in TABLES.items():
        assert text_of(f"a.{kind}", table(rows(cells))) == expected


@pytest.mark.parametrize("kind", TABLES)
def test_rows_that_are_longer_than_a_block_or_empty(kind):
    cells = ["a", "é\n" * 900_000, None, "", "b" * 1_100_000]
    assert text_of(f"a.{kind}", TABLES[kind](rows(cells))) == "\0".join(filter(None, cells))


@pytest.mark.parametrize("kind", TABLES)
def test_the_field(kind):
    name, two = f"a.{kind}", rows(DOCUMENTS, "body")
    assert text_of(name, TABLES[kind]([{"id": 1, "body": "words"}])) == "words"
    assert text_of(name, TABLES[kind](two), field="body") == TEXT
    for field in (None, "bodi"):
        with pytest.raises(
            LabError, match=rf"{name} has no .*corpus.field.*'id', 'body', 'source'"
        ):
            packed(name, field=field)


GOOD = '{"text": "fine"}\n' * 70_000  # more than a block


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + '\n{"text": "cut\n' + GOOD, "a.jsonl, line 70002: not one whole"),
        ("a.jsonl", GOOD + '{"body": "x"}', "a.jsonl, line 70001: .* no string named 'text'"),
        ("a.jsonl", GOOD + '{"text": 3}', "a.jsonl, line 70001: .* no string named 'text'"),
        ("a.jsonl", GOOD + '{"text": "\\ud83d"}', "a.jsonl, line 70001: half of a surrogate"),
        ("a.jsonl", GOOD + '{"text": "\\u0000"}', "a.jsonl, row 70001: .* NUL"),
        ("a.jsonl", '{"url": "x"}\n' + GOOD, "a.jsonl, line 1: .* no string named 'text'"),
        ("a.json", '[{"text": "x"}, 3]', "a.json, row 2: not an object"),
        ("a.json", '[{"text": "x"},\n{"te', "a.json is not one whole JSON array.* line 2"),
        ("a.csv", 'id,text\n1,"two\nlines"\n2,one, two\n', "a.csv, line 4: 3 cells"),
        ("a.csv", 'id,text\n1,fine\n2,"open\n3,lost\n', "a.csv, line 3: a quotation mark"),
        ("a.csv", "id,text\n1,café".encode("cp1252"), "a.csv is not utf-8 at byte offset 13"),
        ("a.parquet", parquet(rows(DOCUMENTS))[:-9], "cannot read a.parquet"),
        ("a.parquet", parquet([{"text": 1}]), "'text' holds int64"),
        ("a.txt.gz", gzip.compress(GOOD.encode())[:-99], "cannot read a.txt.gz"),
        ("a.txt.xz", b"plain", "cannot read a.txt.xz"),
        ("a.pdf", b"%PDF-1.4", "a.pdf is not a text file"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_fault_is_named_by_file_and_line(name, content, message):
    write({name: content}, ".")
    with pytest.raises(LabError, match=message):
        "".join(read_text(Path(name), ReadOptions()))


def test_tables_as_people_type_them():
    assert text_of("a.csv", "id,text\n1,a\n  \n\n2,b") == "a\0b"
    assert text_of("a.csv", 'text\none, two\n"three; ""four"""') == 'one, two\0three; "four"'


def test_quotation_marks_in_a_tsv_file_that_does_not_quote():
    cells = ['"Well," she said.', '"Open', "shut"]
    assert text_of("a.tsv", "\n".join(["text", *cells])) == "\0".join(cells)


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_tables_in_another_encoding(kind):
    content = TABLES[kind](rows(DOCUMENTS)).decode().encode("utf-16")
    assert text_of(f"a.{kind}", content, encoding="utf-16") == TEXT


@given(st.lists(st.sampled_from(["a", "\n", "%", "<|endoftext|>", "<|end"])), st.integers(1, 20))
def test_separators_are_found_wherever_blocks_are_cut(pieces, size):
    text = expected = "".join(pieces)
    for mark in ("<|endoftext|>", "%%"):
        for form in (f"\n{mark}\n", f"{mark}\n", mark):
            expected = expected.replace(form, "\0")
    blocks = [text[at : at + size] for at in range(0, len(text), size)]
    assert "".join(joined([parted(blocks, "%%")])) == re.sub("\0+", "\0", expected).strip("\0")


@pytest.mark.parametrize(
    ("text", "separator", "expected"),
    [
        ("<|endoftext|>a<|endoftext|>b\r\n<|endoftext|>\r\n", None, "a\0b"),
        ("a\nb\n\nc\n", "\n", "a\0b\0c"),
        ("a\nb\n\n\nc", r"\n\n", "a\nb\0c"),
        ("a<|endoftext|>b", "", "a<|endoftext|>b"),
    ],
)
def test_separators(text, separator, expected):
    assert text_of("a.txt", text, separator=separator) == expected


def test_the_labs_own_texts_can_be_scored_but_not_binary_files():
    assert text_of("valid.txt", TEXT) == TEXT
    for content in ("plain".encode("utf-16-le"), b"text\0\0\0"):
        with pytest.raises(LabError, match="has a NUL"):
            text_of("a.txt", content)


def test_what_unpacks_or_flows_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(read, "MAX_BYTES", 100_000)
    monkeypatch.setattr(read, "MAX_PIPED", 100_000)
    with pytest.raises(LabError, match="unpacked, is past the limit of 100,000"):
        text_of("a.txt.gz", gzip.compress(b"a" * 100_001))
    with pytest.raises(LabError, match="past the limit"), read.rereadable(Path("/dev/zero")):
        pass
