"""A held-out loss is held out: of the model's own training text, and of its parents'."""

from pathlib import Path

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from lmlab import api
from lmlab.core import seen
from lmlab.core.errors import LabError
from lmlab.core.seen import Seen, union

OLD, NEW = (" ".join(tiny.random_text(20_000, seed).split("a")) for seed in (1, 2))
SMALL = {"tokenizer": "char", "net": {"layers": 1, "width": 16, "context": 16}}


def file(name, text):
    Path(name).write_bytes(text.encode())
    return name


def counted(out, text=OLD, order=8, **corpus):
    return api.train(file(f"{out}.txt", text), out, "kn6", order=order, corpus=corpus)


def test_only_long_runs_count():
    train, new = tiny.random_text(70_000), tiny.random_text(1000, seed=1).upper()
    whole = Seen.of([train[:2000], train[2000:2010], train[2010:]], every=1)
    for at in (1950, 34_700):  # across the ends of blocks, and of the slices hashed at once
        held_out = new[:437] + train[at : at + 100] + new[600:] + train[:63]
        assert whole.within([held_out]).mean() == 0.1
    assert not whole.within(["short"]).any()


@given(
    st.text("ab \n", min_size=80, max_size=400), st.integers(0, 200), st.text("ab ", max_size=80)
)
def test_with_every_passage_kept_it_is_a_plain_search(train, start, tail):
    text = train[start:] + tail
    ours, theirs = ("".join(each.split()) for each in (text, train))
    expected = np.zeros(len(ours), bool)
    for at in range(len(ours) - 63):
        expected[at : at + 64] |= ours[at : at + 64] in theirs
    known = {"".join(line.split()) for line in train.split("\n")}
    lines = ["".join(line.split()) for line in text.split("\n")]
    expected |= np.array([len(x) >= 32 and x in known for x in lines]).repeat([*map(len, lines)])
    expected |= ours == theirs
    solid = np.array([not character.isspace() for character in text], bool)
    np.testing.assert_array_equal(Seen.of([train], every=1).within([text])[solid], expected)


@pytest.mark.parametrize(("end", "length"), [("\0", 9), ("\0", 150), ("\n", 60)])
def test_documents_and_lines_are_found_in_any_order(end, length):
    old, new = ([text[at : at + length] for at in range(0, 9000, length)] for text in (OLD, NEW))
    mixed = [*pair for pair in zip(reversed(old), new, strict=True)]
    found = Seen.of([end.join(old)]).within([end.join([*mixed, ""])]).reshape(-1, length + 1)
    assert found[::2].all() and found[1::2].mean() < 0.15


@pytest.mark.parametrize("kept", [seen.MAX_KEPT, 200])
def test_a_sample_finds_the_share_also_when_the_text_is_too_long_for_it(monkeypatch, kept):
    monkeypatch.setattr(seen, "MAX_KEPT", kept)
    sample = union([Seen.of([OLD[:9000]]), None, Seen.of([OLD[9000:15_000], OLD[15_000:]])])
    assert len(sample.hashes) <= kept + 1
    found = sample.within([NEW[:5000] + OLD[5000:15_000] + NEW[5000:10_000]])
    assert found[5500:14_500].mean() > 0.97 and not found[:4500].any() and not found[15_500:].any()


def test_stored_hashes_keep_their_meaning():
    assert Seen.of(["0123456789abcdef" * 4], every=1).hashes[:-1].tolist() == [
        661910698779507083,
        13195228530686257293,
    ]


def test_the_printed_loss_is_that_of_the_new_part():
    model = counted("out", valid=file("valid.txt", NEW[:2200] + OLD[3000:4800]))
    alone, whole = model.score_text(NEW[:2200]), model.score_text(Path("valid.txt").read_text())
    assert whole.bpc < alone.bpc - 0.5
    assert model.valid.bpc == pytest.approx(alone.bpc, abs=0.05)
    assert model.overlap["valid"] == pytest.approx(0.45, abs=0.01)
    assert f"{model.valid.bpc:.4f}" in model.describe()
    assert f"{model.overlap['valid']:.1%} of the valid text" in model.describe()


def test_what_any_ancestor_was_trained_on_is_not_held_out():
    brief = {"train": {"steps": 2}}
    api.train(file("book.txt", OLD), "parent", "modern", **SMALL, **brief)
    child = api.train(file("other.txt", NEW), "child", init_from="parent", **brief)
    assert child.overlap == {"valid": 0}
    again = api.train(file("chapter.txt", OLD[2000:9000]), "again", init_from="child", **brief)
    assert again.valid is None and again.before is None
    assert "No held-out loss" in again.describe() and "100.0%" in again.describe()


def test_a_parent_that_records_nothing_is_named(capsys):
    tiny.saved_network().write(Path("old"))
    api.train(file("text.txt", tiny.random_text(6000)), "out", init_from="old", train={"steps": 1})
    assert "old records nothing of its training text" in capsys.readouterr().err


def test_no_verdict_rests_on_training_text():
    counted("long"), counted("short", order=1)
    with pytest.raises(LabError, match="trained on 90%"):
        api.compare("short", "long", "long.txt")
    mixed = api.compare("short", "long", file("mixed.txt", OLD[:2500] + NEW[:5000]))
    new = api.compare("short", "long", file("new.txt", NEW[:5000]))
    assert mixed["difference"] == pytest.approx(new["difference"], abs=0.03)
    assert mixed["seen"] == pytest.approx(1 / 3, abs=0.01) and "leave out" in mixed["caveats"][0]


def test_both_sides_read_a_text_alike_whatever_their_order():
    lines = [OLD[at : at + 50] for at in range(0, len(OLD), 50)]
    counted("lines", "\n".join(lines), separator="\n"), counted("whole", "\n".join(lines))
    file("new.txt", "\n\n".join(NEW[at : at + 50] for at in range(0, 3000, 50)))
    for sides in (("lines", "whole"), ("whole", "lines")):
        with pytest.raises(LabError, match="--separator"):
            api.compare(*sides, "new.txt")
    for text, how in (("new.txt", {"separator": "\n"}), (file("line.txt", NEW[:3000]), {})):
        there = api.compare("lines", "whole", text, **how)
        assert there["difference"] == -api.compare("whole", "lines", text, **how)["difference"]


def test_a_damaged_record_is_named():
    counted("out")
    Path("out/seen.npy").write_bytes(b"torn")
    with pytest.raises(LabError, match=r"seen\.npy is damaged"):
        api.load("out")


def test_rows_that_share_a_preamble_are_trained_on_and_scored_by_their_own_parts():
    rows = [OLD[:600] + NEW[at : at + 150] for at in range(0, 18_000, 150)]
    model = counted("out", "<|endoftext|>".join(rows))
    assert 0.75 < model.overlap["valid"] < 0.85 and model.valid.bpc > 2
