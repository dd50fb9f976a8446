"""A guess about a file needs evidence, and what was read is said."""

import gzip
import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from corpora import packed, prose, splits, stories, write

from lmlab.core.errors import LabError
from lmlab.corpus.account import describe
from lmlab.corpus.documents import read_text
from lmlab.corpus.settings import CorpusConfig, ReadOptions, StoredOptions
from lmlab.corpus.sources import locate

LINES = [" ".join(story.split()) + ", and so on." for story in stories(40)]
BOOK = prose(3000) + "\n"
TRAIN, VALID, TEST = stories(3, 1500)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def documents(name, content, **settings):
    write({name: content}, ".")
    return "".join(read_text(Path(name), ReadOptions(**settings))).split("\0")


def account(path, **settings):
    summary, config = packed(path, **settings).summary, CorpusConfig(path=path, **settings)
    return describe(locate(config, Path("downloads")), summary, Path("raw"))


@pytest.mark.parametrize(
    ("field", "who", "what"), [("messages", "role", "content"), ("conversations", "from", "value")]
)
def test_a_chat_is_read_and_not_its_ids(field, who, what):
    chats = [[{who: "user", what: "Hello"}, {who: "bot", what: line}] for line in LINES]
    rows = [{"id": f"t_{n}a", "source": "web", field: chat} for n, chat in enumerate(chats)]
    expected = [f"user: Hello\nbot: {line}" for line in LINES]
    assert documents("a.jsonl", json_lines(rows)) == expected
    assert documents("a.json", json.dumps(rows, indent=1), field=field) == expected
    assert documents("a.parquet", pd.DataFrame(rows).to_parquet()) == expected


def test_a_turn_may_have_parts_or_call_a_tool():
    parts = [{"type": "image_url", "image_url": {}}, {"type": "text", "text": "What is it?"}]
    chat = [{"role": "user", "content": parts}, {"role": "assistant", "tool_calls": [{"id": 1}]}]
    assert documents("a.jsonl", json.dumps({"messages": chat})) == ["user: What is it?"]


@pytest.mark.parametrize("field", [None, "doc.text"])
def test_a_dotted_field(field):
    rows = [{"url": f"https://example.org/{n}/", "doc": {"text": x}} for n, x in enumerate(LINES)]
    assert documents("a.jsonl", json_lines(rows), field=field) == LINES
    assert documents("a.parquet", pd.DataFrame(rows).to_parquet(), field=field) == LINES


@pytest.mark.parametrize(
    "metadata",
    ["t_{}a", "https://example.org/page", "{}.wav", "2024-01-05 12:{:02}", "news", "9f{}e-b1"],
)
def test_metadata_is_never_taken_for_the_text(metadata):
    rows = [{"about": metadata.format(n), "tokens": [n, 2]} for n in range(30)]
    with pytest.raises(LabError, match=rf"--field .*about='{metadata.format(0)}', tokens='\[0, 2"):
        documents("a.jsonl", json_lines(rows))


def test_a_title_is_not_taken_while_another_field_holds_words_too():
    rows = [{"title": "A tale of two", "parts": [{"body": line}]} for line in LINES]
    with pytest.raises(LabError, match="'title', 'parts'"):
        documents("a.jsonl", json_lines(rows))


@pytest.mark.parametrize(
    "texts", [LINES, ["Emma", "O'Neil", "Zoë"], ["今天下雨了，我们没有出门。", "他在2020年搬家。"]]
)
def test_the_only_column_of_words_is_the_text(texts):
    assert documents("a.csv", pd.DataFrame({"body": texts, "count": 3}).to_csv()) == texts


def test_several_fields_are_joined():
    rows = [{"instruction": "Say it.", "input": "", "output": line} for line in LINES]
    del rows[1]["input"]
    fields, expected = ["instruction", "input", "output"], [f"Say it.\n{line}" for line in LINES]
    assert documents("a.json", json.dumps(rows), field=fields) == expected
    assert documents("a.csv", pd.DataFrame(rows).to_csv(), field=fields) == expected
    with pytest.raises(LabError, match=r"one or more.*instruction='Say it\.'"):
        packed("a.json")


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "eval.txt"),
        ("trainset.txt", "devset.txt", "testset.txt"),
        ("train.txt", "dev.txt", "held-out.txt"),
        ("train/test-drive.txt", "dev/train-ride.txt", "test/train-ride.txt"),
        ("dev-blog.train.txt", "dev-blog.val.txt"),
        ("nli_train.txt", "nli_dev_matched.txt"),
    ],
)
def test_held_out_files_are_not_trained_on(names):
    write(dict(zip(names, (TRAIN, VALID, TEST), strict=False)))
    found = splits("in")
    assert [found["train"], found["valid"], found.get("test")] == [
        TRAIN,
        VALID,
        TEST if len(names) == 3 else None,
    ]


def test_a_folders_name_outranks_its_files_names():
    write({"train/test-drive.txt": TRAIN, "train/train-ride.txt": VALID})
    assert packed("in").text == f"{TRAIN}\0{VALID}"
    write({"test/train-ride.txt": TEST})
    assert packed("in").text == f"{TRAIN}\0{VALID}" and splits("in")["test"] == TEST


def test_a_file_with_no_clear_role_beside_splits_stops_the_run():
    write({"train.txt": TRAIN, "test.txt": TEST, "unsupervised.txt": BOOK})
    with pytest.raises(LabError, match=r"in/test.txt .* in/unsupervised.txt is unclear.*--test"):
        packed("in")
    assert packed("in", test="in/test.txt").text == f"{TRAIN}\0{BOOK}"


def test_stories_about_trains_and_tests_are_no_splits():
    write({"the-train-robbery.txt": TRAIN, "a-test-of-nerve.txt": TEST, "other.txt": BOOK})
    assert packed("in").summary["documents"] == 3


def test_a_quotation_mark_in_a_tsv_file_swallows_no_rows():
    cells = ['"It opens here', "goes on", 'and shuts here"']
    table = "id\ttext\n" + "".join(f"{n}\t{cell}\n" for n, cell in enumerate(cells))
    with pytest.raises(LabError, match=r"a.tsv, line 2: a quotation mark .* save the table as"):
        documents("a.tsv", table)
    assert documents("a.tsv", table + '3\tHe said "no".') == [*cells, 'He said "no".']


def test_a_field_that_is_asked_for_makes_a_table_and_a_stored_one_does_not():
    table = pd.DataFrame({"text": LINES}).to_csv(sep="\t")
    assert documents("a.txt", table.encode("utf-16"), field="text", encoding="utf-16") == LINES
    assert packed("a.txt", field="text", encoding="utf-16").text.split("\0") == LINES
    rows = json_lines({"body": line} for line in LINES)
    assert documents("b.txt", rows, field="body") == LINES
    assert "".join(read_text(Path("b.txt"), StoredOptions(field="body"))) == rows
    with pytest.raises(LabError, match=r"b\.txt has no column named 'bodi'"):
        packed("b.txt", field="bodi")
    write({"a.txt": BOOK, "b.txt": rows})
    assert packed("in", field="body").text.split("\0") == [BOOK, *LINES]


@pytest.mark.parametrize("column", ["text", "review"])
@pytest.mark.parametrize("above", ["sep=;\n", "My reviews\n\n", "Reviews;;\nMay, 2024;;\n;;\n"])
def test_lines_above_the_header(above, column):
    table = pd.DataFrame({column: LINES, "stars": 5}).to_csv(sep=";")
    assert documents("a.csv", above + table) == LINES


@pytest.mark.parametrize("column", ["text", "review"])
def test_one_column_with_commas_in_its_text(column):
    assert documents("a.csv", "\n".join([column, *LINES])) == LINES


@pytest.mark.parametrize("index", [False, True])
def test_a_table_with_no_header_loses_no_row_unnoticed(index):
    with pytest.raises(LabError, match=r"a\.csv seems to have no header.*add a first line"):
        documents("a.csv", pd.Series(LINES).to_csv(header=False, index=index))


@pytest.mark.parametrize("shape", ["{shared} No. {n}", "{shared} {own} Answer in full, please."])
def test_rows_that_share_a_preamble_are_distinct(shape):
    rows = [shape.format(shared=BOOK[:1500], n=n, own=prose(8, n)) for n in range(300)]
    write({"a.jsonl": json_lines({"text": text} for text in [*rows, rows[0]])})
    assert packed("in").text.split("\0") == rows
    assert "Copies dropped: 1 (corpus.keep_copies keeps them)." in account("in")


@pytest.mark.parametrize("name", ["book.txt", "book"])
def test_a_stray_nul_is_dropped(name):
    write({name: BOOK[:100] + "\0" + BOOK[100:]})
    assert packed("in").text == BOOK and "NUL characters dropped: 1." in account("in")


def test_a_packed_file_under_a_plain_name_is_called_what_it_is():
    write({"a.txt": gzip.compress(BOOK.encode())})
    with pytest.raises(LabError, match=r"in/a.txt .* gzip data; add \.gz"):
        packed("in")
    with zipfile.ZipFile("a.csv", "w") as archive:
        archive.writestr("sheet.xml", BOOK)
    with pytest.raises(LabError, match=r"a\.csv .* zip archive"):
        packed("a.csv")


def test_a_gutenberg_file_gives_the_book_alone():
    before = "A Tale\n\n*** START OF THE PROJECT GUTENBERG EBOOK A LONG\nTALE ***\n"
    after = "*** END OF THE PROJECT GUTENBERG EBOOK A TALE ***\n\nThe terms.\n"
    write({"a.txt": (before + BOOK + after).replace("\n", "\r\n")})
    assert packed("in").text == BOOK
    assert f"licence: {len(before + after)} characters." in account("in")[1]
    assert packed("in", start="").text == before + BOOK + after


def test_the_validation_text_cannot_be_the_test_text_too():
    write({"a.txt": TRAIN, "b.txt": VALID, "c.jsonl": json.dumps({"text": VALID + "\n"})})
    for test in ("in/b.txt", "in/c.jsonl"):
        with pytest.raises(LabError, match="100% of the test text is also the validation text"):
            packed("in", valid="in/b.txt", test=test)


def test_what_was_read_is_said():
    rows = [{"id": 1, "body": text} for text in ["\x1b[1mBold", "", *LINES]]
    write({"a.jsonl": json_lines(rows), "b.html": "<p>Hi</p>", "c.png": "", "test.txt": TEST})
    write({"mine.txt": VALID})
    characters = len("\0".join(["\x1b[1mBold", *LINES, "<p>Hi</p>", TEST]))
    assert account("in", valid="in/mine.txt") == [
        "Training text: in/a.jsonl, in/b.html, in/test.txt (field 'body')",
        "Validation text: in/mine.txt",
        "Left out 1 (not text): in/c.png",
        "Empty rows skipped: 1.",
        "Markup is read as text in in/b.html; to learn the words alone, convert it to plain text.",
        "Trained on despite the name: in/test.txt; see --valid, --test.",
        rf"Documents: 43. Characters: {characters:,}. The first starts: '\x1b[1mBold'",
    ]
