"""Rows that are scored alone, their words and minimal pairs, against `transformers` and by hand."""

import csv
import json
import pickle
from pathlib import Path

import checkpoints
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from lmlab import api
from lmlab.api import LabError, Model
from lmlab.rows.texts import Batch, Reading
from lmlab.rows.words import word_table
from lmlab.scoring.texts import ScoredText
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.words import train_words

TRAIN = tiny.TEXT[:5000]
SENTENCES = ["The value is a name.", "The value are a name.", "a 🐕 and  中文 é", "if"]
READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}
READERS["jsonl"] = lambda path: pd.read_json(path, lines=True, precise_float=True)


def counts(text=TRAIN, tokenizer=None, separator=None, order=3):
    stored = tiny.saved_ngram(tiny.dataset(text, tokenizer), order=order)
    stored.config["made_from"] = {"corpus": {"separator": separator}}
    return Model(stored, tiny.RUNTIME, "counts")


BPE, LETTERS = counts(tokenizer=train_bpe([TRAIN], 300)), counts("abc fed\n" * 9)
WORDS = counts(tokenizer=train_words([TRAIN], 200))
NETWORK = Model(tiny.saved_network(tiny.NETS["counts"], BpeTokenizer([])), tiny.RUNTIME, "net")


def running_bits(model, text):
    return ScoredText(model.raw, lambda: [text]).score().bits if text else 0


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def cells(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def gpt2():
    """Ours, and their bits for every token after each of these."""
    theirs = checkpoints.checkpoint(checkpoints.GPT2)

    @torch.no_grad()
    def bits(tokens):
        return -theirs(torch.tensor([[0, *tokens]])).logits[0].log_softmax(-1).numpy() / np.log(2)

    return api.load("theirs"), bits


def chosen(bits, tokens):
    return bits(tokens)[np.arange(len(tokens)), tokens]


def test_rows_prefixes_and_ends_have_the_bits_of_transformers(gpt2):
    ours, bits = gpt2
    expected = [chosen(bits, [*ours.encode(text), 0]) for text in SENTENCES]
    assert ours.score_texts(SENTENCES).bits.tolist() == pytest.approx(
        [each[:-1].sum() for each in expected], rel=1e-5
    )
    ended = ours.score_texts(SENTENCES, end=True)
    assert ended.bits.tolist() == pytest.approx([each.sum() for each in expected], rel=1e-5)
    assert ended.tokens.tolist() == [len(each) for each in expected]
    assert ended.bpc.tolist() == pytest.approx(ended.bits / [len(s) + 1 for s in SENTENCES])

    # A token that holds any of the text is scored, wherever the prefix ends in it.
    assert ours.pieces("in the")[-1] == " the"
    after = ours.score_texts([" the", "the", "e"], ["in", "in ", "in th"])
    last = chosen(bits, ours.encode("in the"))[-1]
    assert after.bits.tolist() == pytest.approx([last] * 3, rel=1e-5)
    assert after.tokens.tolist() == [1, 1, 1]


def test_a_corrected_word_pays_for_the_space_after_it(gpt2):
    ours, bits = gpt2
    words = ["The", " 🐕", " is", " named."]
    write_rows("in.jsonl", [{"text": "if"}, {"text": None}, {"text": "".join(words)}])
    ours.score("in.jsonl", words="out.csv")
    found = pd.read_csv("out.csv").query("row == 2")
    opens = [ours.decode([token])[0] in " \0" for token in range(ours.vocab_size)]
    starts = [ours.encode("".join(words[:count])) for count in range(1, 5)]
    read = np.array([chosen(bits, tokens).sum() for tokens in starts])
    space = np.array([-np.log2(np.exp2(-bits(tokens)[-1, opens]).sum()) for tokens in starts])
    assert found.word.tolist() == [word.strip() for word in words]
    np.testing.assert_allclose(found.bits, np.diff(read, prepend=0), atol=1e-3)
    np.testing.assert_allclose(found.corrected_bits, np.diff(read + space, prepend=0), atol=1e-3)


@pytest.mark.parametrize("model", [BPE, WORDS], ids=["bpe", "words"])
@given(st.lists(st.text("ab é🐕\n\u3000", max_size=9), min_size=1, max_size=4), st.booleans())
def test_words_are_what_spaces_part_and_add_up_to_their_row(model, texts, end):
    texts = ["the a", *texts]
    batch = Batch(Reading(model.raw, end=end), texts, {})
    table = word_table(batch, 0).to_pandas()
    for row in np.flatnonzero(batch.scored):
        own = table[table.row == row]
        assert [word for word in own.word if word] == texts[row].split() + ["<|endoftext|>"] * end
        assert own.bits.sum() == pytest.approx(batch.bits[row])
        if end and model is BPE and texts[row][:1].strip():  # no space before it is given up
            assert own.corrected_bits.sum() == pytest.approx(batch.bits[row])


@pytest.mark.parametrize("model", [BPE, WORDS], ids=["bpe", "words"])
@given(st.lists(st.sampled_from(["the", " a", " is ", "\n", "é", "x"]), min_size=1), st.data())
def test_a_prefix_is_read_but_not_scored(model, parts, data):
    cut = data.draw(st.integers(0, len(parts)))
    prefix, text = "".join(parts[:cut]).rstrip(), " the " + "".join(parts[cut:])
    expected = running_bits(model, prefix + text) - running_bits(model, prefix)
    assert model.score_texts([text], [prefix]).bits[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("model", [BPE, WORDS, NETWORK], ids=["bpe", "words", "network"])
@pytest.mark.parametrize("suffix", READERS)
def test_a_row_costs_what_it_costs_alone_even_after_a_copy(model, suffix, monkeypatch):
    monkeypatch.setattr("lmlab.rows.texts.COUNTS_BATCH", 45)
    texts = [SENTENCES[0], *SENTENCES]
    write_rows("in.jsonl", [{"id": 7 * n, "text": text} for n, text in enumerate(texts)])
    score = model.score("in.jsonl", rows=f"out.{suffix}")
    table = READERS[suffix](f"out.{suffix}")
    assert list(table)[:6] == ["id", "text", "bits", "bpc", "perplexity", "tokens"]
    assert table.text.tolist() == texts and table.id.tolist() == [0, 7, 14, 21, 28]
    assert table.bits.tolist() == pytest.approx([running_bits(model, t) for t in texts], rel=1e-5)
    assert table.perplexity.tolist() == pytest.approx(2 ** (table.bits / table.tokens))
    assert score.bits == pytest.approx(table.bits.sum()) and score.to_json()["rows"] == 5
    assert (score.characters, score.bytes) == (len("".join(texts)), len("".join(texts).encode()))


def test_a_text_that_is_cut_short_loses_once_its_end_is_scored():
    for mark in "\n\0":
        model = counts(f"I will go to the king.{mark}" * 9)
        texts = ["I will go to the", "I will go to the king."]
        assert model.score_texts(texts).bits.idxmin() == 0
        ended = model.score_texts(texts, end=True)
        assert ended.bits.idxmin() == 1
        assert ended.bits[0] == pytest.approx(running_bits(model, texts[0] + mark))


def test_a_string_is_read_as_a_file_is():
    model = counts("abc\0fed\0" * 9, separator=r"\n")
    Path("lines.txt").write_text("abc\nfed\n")
    score = model.score("lines.txt", rows="out.csv")
    assert score == model.score_text("abc\nfed\n") == pickle.loads(pickle.dumps(score))
    assert score.bits == pytest.approx(running_bits(model, "abc") + running_bits(model, "fed"))
    assert [row[0] for row in cells("out.csv")] == ["text", "abc", "fed"]
    assert score._repr_html_().count("<span") == 6

    together = running_bits(model, "abc\0fed")
    assert model.score("lines.txt", stream=True).bits == pytest.approx(together)
    assert model.score("lines.txt", stream=True, words="w.csv").bits == pytest.approx(together)
    assert [row[1] for row in cells("w.csv")] == ["word", "abc", "fed"]
    assert model.score_texts(["abc\nfed\n"]).bits[0] == pytest.approx(together)


def test_a_row_that_cannot_be_scored_says_why_and_the_rest_go_on(capsys):
    texts = pd.Series(
        ["abc", "", None, "aéb", "a\0b", "\ud800", 5, "fed"], list("stuvwxyz"), object
    )
    table = LETTERS.score_texts(texts)
    reasons = ["empty", "no text", "'é'", "NUL", "surrogate", "no text"]
    assert all(reason in error for reason, error in zip(reasons, table.error[1:-1], strict=True))
    assert table.bits.isna().tolist() == table.error.notna().tolist()
    assert table.bits["z"] == pytest.approx(running_bits(LETTERS, "fed"))
    assert LETTERS.score_texts([]).empty

    write_rows("in.jsonl", [{"text": text} for text in texts[:4]])
    score = LETTERS.score("in.jsonl")
    assert (score.rows, score.unscored, score.characters) == (4, 3, 3)
    assert "row 3: the tokenizer lacks 'é'" in capsys.readouterr().err
    write_rows("odd.jsonl", [{"text": text} for text in ("a\0b", "\ud800", "", "abc")])
    assert LETTERS.score("odd.jsonl", rows="odd.csv", end=True).unscored == 2
    LETTERS.score("in.jsonl", rows="out.jsonl")
    last = json.loads(Path("out.jsonl").read_text("utf-8").splitlines()[-1])
    assert last["bits"] is None and "'é'" in last["error"] and not capsys.readouterr().err


def test_a_word_model_counts_the_words_that_it_lacks():
    table = WORDS.score_texts(["the zebra <unk> yak", "<unk> the"], ["gnu ", "<unk> "])
    assert table.unknown.tolist() == [2, 0] and table.bpc.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BPE.score_text(["a"]), "see score_texts"),
        (lambda: BPE.score_texts("abc"), "must be a list"),
        (lambda: BPE.score_texts(["a"], ["b", "c"]), "1 texts but 2 prefixes"),
        (lambda: BPE.score("in.csv", rows="out.xlsx"), "must end in .csv"),
        (lambda: BPE.score("in.csv", rows="in.csv"), "different files"),
        (lambda: BPE.score("in.csv", rows="mine.csv"), "not what an earlier score wrote"),
        (lambda: BPE.score("in.csv", words="mine.csv"), "not what an earlier score wrote"),
        (lambda: BPE.score("in.csv", rows="out.csv", stream=True), "no --rows"),
        (lambda: LETTERS.score("in.csv", rows="out.csv"), "no row can be scored; row 0"),
        (lambda: BPE.pairs("in.csv"), "needs the columns sentence_good"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(call, message):
    Path("in.csv").write_text("id,text\n1,xyz\n")
    Path("mine.csv").write_text("row,word,bits,bpc,perplexity,tokens,error,my note\n")
    with pytest.raises(LabError, match=message):
        call()
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "mine.csv"]


def test_a_spreadsheet_runs_no_cell_and_keeps_its_numbers():
    texts = ["=1+1", "+a b", "-x", " @SUM(A1)", 'say "hi",\nok']
    pd.DataFrame({"=id": "007", "acoustic": "-1.5e3", "text": texts}).to_csv("in.csv", index=False)
    BPE.score("in.csv", rows="rows.csv", words="words.csv")
    header, *rows = cells("rows.csv")
    assert header[0] == "'=id" and {tuple(row[:2]) for row in rows} == {("007", "-1.5e3")}
    assert [row[2] for row in rows] == [f"'{text}" for text in texts[:-1]] + texts[-1:]
    assert [row[1] for row in cells("words.csv")[1:3]] == ["'=1+1", "'+a"]


@pytest.mark.parametrize("suffix", READERS)
def test_a_second_models_scores_go_beside_the_first_ones(suffix, capsys):
    pq.write_table(pa.table({"text": ["abc"], "tags": [["a", "b"]]}), "in.parquet")
    first = BPE.score("in.parquet", rows=f"first.{suffix}")
    for _ in range(2):  # the second time it replaces its own file
        second = LETTERS.score(f"first.{suffix}", rows=f"second.{suffix}")
    row = READERS[suffix](f"second.{suffix}").iloc[0]
    assert (row.bits, row.bits_2) == pytest.approx((first.bits, second.bits))
    assert list(json.loads(row.tags) if suffix == "csv" else row.tags) == ["a", "b"]
    assert "bits_2" in capsys.readouterr().err


def test_a_late_row_may_bring_a_new_column_or_type():
    early = {"text": "abc", "id": 1, "note": None, "padding": "x" * 300_000}
    write_rows("in.jsonl", [early] * 9 + [{"text": "fed", "id": "b", "note": 0.5, "new": True}])
    LETTERS.score("in.jsonl", rows="out.parquet")
    first, *_, last = pq.read_table("out.parquet").to_pylist()
    assert [first[key] for key in ("id", "note", "new")] == ["1", None, None]
    assert [last[key] for key in ("id", "note", "new")] == ["b", 0.5, True]


@pytest.mark.parametrize("model", [BPE, WORDS, NETWORK], ids=["bpe", "words", "network"])
def test_the_tokens_and_the_page_read_rows_alone_too(model):
    write_rows("in.jsonl", [{"text": text} for text in ["", *SENTENCES]])
    for _ in range(2):
        score = model.score("in.jsonl", tokens="out.parquet", html="out.html")
    table = pd.read_parquet("out.parquet")
    assert table.bits.sum() == pytest.approx(score.bits) and len(table) == score.tokens
    alone = model.table(SENTENCES[2])
    for column in ("token", "offset", "bits", "top", "confidence"):
        np.testing.assert_allclose(table[table.row == 3][column], alone[column], rtol=1e-4)
    tips = Path("out.html").read_text("utf-8").split(" bits\n")[:-1]
    assert [float(tip.split()[-1]) for tip in tips] == pytest.approx(table.bits, abs=0.006)


def test_pairs_are_judged_as_transformers_judges_them(gpt2):
    ours, bits = gpt2
    words = np.random.default_rng(0).choice(["the", "name", "is", "are", "a"], (20, 2, 3))
    texts = [[" ".join(each) for each in pair] for pair in words] + [["a", "a"]]
    right = [np.less(*(chosen(bits, ours.encode(t)).sum() for t in pair)) for pair in texts]
    table = pd.DataFrame([*texts, ["a", ""]], columns=["sentence_good", "sentence_bad"])
    table.assign(group=["odd", "\x1b[2Jeven"] * 11).to_csv("pairs.csv", index=False)
    result = ours.pairs("pairs.csv")
    found = json.loads(json.dumps(result.to_json()))
    assert (found["accuracy"], found["pairs"]) == (np.mean(right), 21) and found["ties"] >= 1
    interval = binomtest(int(sum(right)), 21).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(interval)
    assert found["groups"]["group"]["odd"]["accuracy"] == np.mean(right[::2])
    assert [pair["row"] for pair in found["failures"]] == [n for n in range(21) if not right[n]]
    assert [pair["row"] for pair in found["unscored"]] == [21]
    assert "\x1b" not in result.describe() and "of 21 pairs" in result.describe()


def test_a_space_after_the_comma_does_not_decide_a_pair():
    Path("pairs.csv").write_text("Sentence Good, Sentence Bad\nacb, abc\nabc, acb\n")
    assert [pair["row"] for pair in LETTERS.pairs("pairs.csv").failures] == [0]


def test_the_correction_gives_a_character_model_the_chance_of_the_whole_word():
    model = counts("ab abc ab\n" * 9, CharacterTokenizer("abc "))
    Path("text").write_text("ab")
    model.score("text", words="out.jsonl")
    either = sum(2 ** -running_bits(model, text) for text in ("ab ", "ab\n"))
    assert json.loads(Path("out.jsonl").read_text())["corrected_bits"] == pytest.approx(
        -np.log2(either)
    )


def test_a_models_own_field_is_named_or_passed_over_and_a_number_is_no_text(capsys):
    rows = [{"name": tiny.TEXT[at : at + 80]} for at in range(0, 8000, 80)]
    Path("names.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = api.train("names.jsonl", "model", "kn6", corpus={"field": "name"})
    Path("both.csv").write_text("text,name\nthe first,the second\n")
    assert model.score("both.csv").characters == 10 and "Scoring 'name'" in capsys.readouterr().err
    Path("mixed.jsonl").write_text('{"text": "the first"}\n{"text": 1984}\n{"text": NaN}')
    score = model.score("mixed.jsonl")
    assert (score.characters, score.rows, score.unscored) == (9, 3, 2)
