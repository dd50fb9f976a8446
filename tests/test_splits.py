"""Copies, splits that stand for the whole, and splits that come with a corpus."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tiny
from corpora import WORDS, packed, prose, splits, stories, write
from hypothesis import given
from hypothesis import strategies as st

from lmlab.core.errors import LabError
from lmlab.tokenizers.characters import CharacterConfig
from lmlab.tokenizers.tokens import Dataset, decode

BOOK = prose(6000)
PARTS = {
    name: prose(words, words) for name, words in [("train", 3000), ("valid", 300), ("test", 400)]
}


def one_file(documents):
    write({"all.txt": "<|endoftext|>".join(documents)})
    return "in/all.txt"


@pytest.mark.parametrize(
    "copy",
    [
        BOOK + "\n",
        BOOK.replace("\n", " \n"),
        " ".join(BOOK.split()),
        "A new edition\n" + BOOK[:9000] + "typo" + BOOK[9003:-500],
    ],
    ids=["newline", "spaces", "rewrapped", "edited"],
)
def test_a_copy_is_dropped(copy):
    text, summary, _ = packed(one_file([BOOK, "between", copy]))
    assert (text, summary["duplicates"]) == (BOOK + "\0between", 1)
    assert packed("in", keep_copies=True).summary["documents"] == 3


def test_near_copies_are_told_from_documents_that_only_share_a_part():
    originals = stories(300, 300)
    edited = [text[:700] + "!" + text[701:] for text in originals[:100]]
    halves = [text[:700] + prose(150, 999 + n) for n, text in enumerate(originals[100:200])]
    kept = packed(one_file(originals + edited + halves)).text.split("\0")
    assert set(kept) >= {*originals, *halves} and len(set(kept) & set(edited)) <= 2


def test_one_text_keeps_the_published_rule():
    write({"a.txt": BOOK})
    found, cut = splits("in"), int(0.9 * len(BOOK))
    assert (found["train"], found["valid"]) == (BOOK[:cut], BOOK[cut:]) and "test" not in found
    assert found["alphabet"] == "".join(sorted(set(BOOK)))
    assert splits("in", max_valid=7)["valid"] == BOOK[-7:]


def test_a_few_long_documents_each_give_their_end():
    chapters = stories(10, 1000)
    index = "number,title\n" + "".join(f"{n},{prose(3, n)!r}\n" for n in range(400))
    write({f"ch{n}.txt": text for n, text in enumerate(chapters)} | {"index.csv": index})
    found = splits("in")
    train, valid = found["train"].split("\0"), found["valid"].split("\0")
    for chapter, start, end in zip(chapters, train, valid, strict=False):
        assert start + end == chapter and len(end) / len(chapter) == pytest.approx(0.1, abs=0.001)
    titles = [sum(map(len, part[10:])) for part in (train, valid)]
    assert titles[1] / sum(titles) == pytest.approx(0.1, abs=0.01)


def test_many_documents_are_drawn_by_content_and_seed():
    documents = stories(400)
    found = splits(one_file(documents))
    train, valid = found["train"].split("\0"), found["valid"].split("\0")
    assert sorted(train + valid) == sorted(documents) and 36 <= len(valid) <= 44
    assert 120 < np.mean([documents.index(text) for text in valid]) < 280
    assert splits(one_file(documents[::-1])) == found
    assert len(set(splits("in", seed=1)["valid"].split("\0")) & set(valid)) < 12
    assert len(set(splits(one_file(stories(410)))["valid"].split("\0")) & set(valid)) > 34
    assert len(splits("in", max_valid=1000)["valid"]) <= 1000


@given(st.lists(st.integers(1, 400), max_size=40), st.sampled_from([0.0, 0.05]), st.booleans())
def test_no_character_is_lost_or_used_twice(sizes, test_share, by_end):
    documents = [prose(words, seed) for seed, words in enumerate([1200, *sizes])]
    by = "end" if by_end else "documents"
    found = splits(one_file(documents), {"keep_copies": True}, test_share=test_share, by=by)
    parts = [found.get(name, "").replace("\0", "") for name in ("train", "valid", "test")]
    assert sorted("".join(parts)) == sorted("".join(documents))
    assert bool(parts[2]) == bool(test_share) and 0.8 < len(parts[0]) / len("".join(parts)) < 0.95
    assert not by_end or "".join(parts) == "".join(documents)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sorted_list_is_refused_until_a_setting_says_how_to_split_it(reverse):
    names = sorted({(a + b).title() for a, b in pairwise(WORDS)}, reverse=reverse)
    write({"names.txt": "\n".join(names) + "\n"})
    with pytest.raises(LabError, match=r"sorted.*corpus\.separator.*split\.by"):
        splits("in")
    assert splits("in", by="end")["valid"].endswith(names[-1] + "\n")
    assert len({name[0] for name in splits("in", {"separator": "\n"})["valid"].split("\0")}) > 12


def test_numbered_lines_are_not_a_sorted_list():
    write({"log.txt": "".join(f"{n:05}: {line}\n" for n, line in enumerate(BOOK.splitlines()))})
    assert splits("in")["valid"]


def roman(number):
    units = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
    hundreds, tens, ones = (units[int(digit)] for digit in f"{number:03}")
    spelled = hundreds.translate(str.maketrans("IVX", "CDM"))
    return spelled + tens.translate(str.maketrans("IVX", "XLC")) + ones


LABELS = {
    "chapter": lambda n: f"Ch{n // 20}:{n % 20}",
    "book": lambda n: f"{['Acts', 'Genesis', 'Ruth'][n // 67]} {n // 9}:{n % 9}",
    "verse": lambda n: f"Verse {n:04}.",
    "roman": lambda n: f"{roman(n + 1)}.",
    "canto": lambda n: f"Canto {roman(n + 1).lower()}",
    "speaker": lambda n: ["ANNE:", "BEN:", "CLEO:"][n % 3],
    "time": lambda n: f"2024-01-05T{n // 60:02}:{n % 60:02}:00Z",
    "log": lambda n: f"[INFO] Jan {10 + n // 24} {n % 24:02}:00 web[{n}]:",
    "countdown": lambda n: f"v1.{999 - n}",
    "chinese": lambda n: f"第{n:03}节",
}


@pytest.mark.parametrize("label", LABELS)
def test_a_book_whose_lines_have_labels_is_read(label):
    lines = [line.strip() for line in tiny.TEXT.splitlines() if len(line.strip()) > 60][:200]
    write({"book.txt": "".join(f"{LABELS[label](n)} {line}\n" for n, line in enumerate(lines))})
    assert splits("in")["valid"].endswith(lines[-1] + "\n")


def test_dated_measurements_are_read():
    values = np.random.default_rng(0).integers(1000, size=900)
    days = np.datetime64("2020-01-01") + np.arange(len(values)).astype("timedelta64[D]")
    write({"log.txt": "".join(f"{day} {n}\n" for day, n in zip(days, values, strict=True))})
    assert splits("in")["valid"]


@pytest.mark.parametrize(
    "entry",
    ["{word}: {text}", "{n}. {word}", "No{n} {word}", "{word},F,{n}", "{word}{n}", "{n:05}"],
)
def test_a_sorted_list_is_refused_whatever_surrounds_its_words(entry):
    words = enumerate(sorted(set(WORDS)))
    lines = (entry.format(n=n, word=word, text=" ".join(prose(8, n).split())) for n, word in words)
    write({"list.txt": "\n".join(lines)})
    with pytest.raises(LabError, match="sorted"):
        splits("in")


def test_validation_text_that_training_has_too_is_refused_whatever_its_spacing():
    write({"twice.txt": BOOK + BOOK.replace(" ", "\u00a0 ").replace("\n", " \n")})
    with pytest.raises(LabError, match=r"100% of the valid text .* split.max_overlap"):
        splits("in")
    assert splits("in", max_overlap=1.0)["summary"]["overlap"] == 1


@pytest.mark.parametrize(
    "names",
    [
        ("ptb.train.txt", "ptb.valid.txt", "ptb.test.txt"),
        ("Training.txt", "dev.txt", "TEST.txt"),
        ("data/train-00000-of-00002", "data/validation-00000-of-00001", "data/test-00000"),
        ("train/a.txt", "val/b.txt", "test/c.txt"),
    ],
)
def test_usual_names_give_the_splits(names):
    write(dict(zip(names, PARTS.values(), strict=True)) | {"README.md": "About the data"})
    assert splits("in").items() >= PARTS.items()
    assert "Left out 1 (in none of the splits): in/README.md" in packed("in").remarks


def test_a_project_with_a_train_and_a_test_script_is_no_dataset():
    write({"train.py": PARTS["train"], "test.py": PARTS["test"], "model.py": BOOK})
    assert packed("in").summary["documents"] == 3


def test_given_texts_are_used_as_they_are_and_the_alphabet_covers_them():
    valid, test = PARTS["valid"], PARTS["test"] + "Ω"
    write({"a.txt": BOOK, "b/1.txt": valid, "b/2.txt": valid, "c.txt": test, "d.txt": "ж" * 200})
    given = {"valid": "in/b", "test": [str(Path.cwd() / "in/c.txt")], "others": {"x": "in/d.txt"}}
    found = splits("in", given)
    assert [found[name] for name in ("train", "valid", "test")] == [BOOK, f"{valid}\0{valid}", test]
    # A model of one document learns no EOS token, so it reads a newline there.
    Path("splits/summary.json").write_text('{"documents": 1, "made_from": {}}')
    data = Dataset.build(Path("splits"), CharacterConfig(kind="char"))
    assert decode(data.tokenizer, data.valid) == f"\n{valid}\n{valid}"
    assert {"Ω", "ж"} < set(found["alphabet"]) and Path("splits/others/x.txt").exists()
    only_test = splits("in", {"test": "in/c.txt", "include": "a.txt"})
    assert (only_test["train"] + only_test["valid"], only_test["test"]) == (BOOK, test)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"valid": "outside.txt"}, r"outside corpus.path \(in\)"),
        ({"valid": "in/ghost.txt"}, "in/ghost.txt, does not exist"),
        ({"valid": "in/short.txt"}, "the valid text has 2 characters"),
        ({"valid": "in"}, "has 0 characters"),
        ({"test": "in/part.txt"}, "100% of the test text"),
        ({"test": "https://example.org/test.txt"}, "needs its hash"),
        ({"others": {"Test": "in/part.txt"}}, "test is the name of a split"),
    ],
)
def test_a_given_text_that_cannot_serve(given, message):
    write({"a.txt": BOOK, "short.txt": "hi", "part.txt": BOOK[:900], "../outside.txt": BOOK})
    with pytest.raises(LabError, match=message):
        splits("in", given)
