"""The word tokenizer, and scores per word."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import tokenizers
from corpora import prose
from hypothesis import given
from hypothesis import strategies as st

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.registry import from_json
from lmlab.tokenizers.tokens import decode, encode
from lmlab.tokenizers.words import train_words, word_ends

TEXTS = st.text("aab  \n\t\0\x1c\x85\u00a0\u3000\u200bé中<", max_size=40)
WORD = re.compile(r"[^\s\0]+|\n|\0")
TRAIN = prose(5000) + " <unk>\n"


def loaded(tokenizer, kind="modified-kneser-ney", order=3, **settings):
    tiny.saved_ngram(tiny.dataset(TRAIN, tokenizer), kind, order, **settings).write(Path("model"))
    return api.load("model")


def test_the_worked_example():
    tokenizer = train_words(["the cat  saw\tthe dog\nthe cat"], 99, min_count=2)
    assert tokenizer.words == ["<unk>", "\n", "the", "cat"]
    assert decode(tokenizer, encode(tokenizer, "the  bird \ncat")) == " the <unk>\n cat"
    assert train_words(["b a a c c\0"], 4).words == ["<unk>", "\n", "\0", "a"]


@given(TEXTS, st.lists(TEXTS, max_size=4))
def test_words_follow_the_rule_here_and_in_hugging_face(train, blocks):
    text, tokenizer = "".join(blocks), train_words([train], 8)
    stored = json.dumps(tokenizer.to_json())
    ids = [*tokens for tokens in from_json("word", json.loads(stored)).encode(blocks)]
    expected = [word if word in tokenizer.words else "<unk>" for word in WORD.findall(text)]
    assert [tokenizer.words[token] for token in ids] == expected
    assert tokenizers.Tokenizer.from_str(stored).encode(text).ids == ids
    assert word_ends(text).tolist() == [match.end() for match in WORD.finditer(text)]


def test_kenlm_gives_the_same_perplexity_per_word(kenlm):
    model = loaded(train_words([TRAIN], 500), per_line=True)
    text = prose(800, seed=1).rstrip() + "\n"
    model.export("words.arpa")
    scores = map(kenlm.Model("words.arpa").score, text.splitlines())
    expected = 10 ** -(sum(scores) / (len(text.split()) + text.count("\n")))
    assert model.score_text(text).word_perplexity == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("file", ["corpus.txt", "rows.jsonl"])
def test_the_recipe_for_sentences_is_a_filter(file):
    """Its corpus is full of <unk>, which must not teach it to expect words that it lacks."""
    lines = [line.replace(" of ", " <unk> <unk> ") for line in tiny.TEXT[:40_000].split("\n")]
    lines = [line for line in lines if len(line.split()) > 5]
    written = lines if file == "corpus.txt" else [json.dumps({"text": line}) for line in lines]
    Path(file).write_text("\n".join(written), "utf-8")
    model = api.train(file, "model", "sentences")
    junk = ["buy the pills now " * 50, "xq zzk wqq", "xq", "the xq of zzk"]
    real = [line for line in tiny.TEXT[40_000:80_000].split("\n") if len(line.split()) > 5]
    scores = model.score_texts(junk + real, end=True)
    readable = scores[len(junk) :].query("unknown == 0")
    assert scores.perplexity[: len(junk)].min() > readable.perplexity.median()
    for context in ("", "the", "xq", "xq xq"):
        p = model.raw.predict(np.array([[model.raw.primer, *model.encode(context)]]))[0, -1]
        assert p[0] == p.min() and np.exp(p).sum() == pytest.approx(1, abs=1e-4)


def test_any_model_has_a_perplexity_per_word_where_there_are_words():
    model = loaded(BpeTokenizer([]), "uniform", 1)
    assert math.log2(model.score_text("to be\n").word_perplexity) == pytest.approx(6 * 8 / 3)
    assert "word_perplexity" not in model.score_text(("中文" * 6 + "\n") * 9).to_json()


def test_unknown_words_leave_no_bits_per_character():
    model, known = loaded(train_words([TRAIN], 999)), TRAIN[-900:].partition(" ")[2]
    score = model.score_text(known)
    assert "<unk>" in known and score.bpc == score.bits / len(known)
    score = model.score_text(known + "zebra <unk>s x<unk> <unk>")
    assert score.to_json()["unknown"] == 3 and not score.to_json().keys() & {"bpc", "bpb"}
    with pytest.raises(LabError, match="lacks 3 of the text's words"):
        _ = score.bpc


def test_a_word_models_table_lines_up_with_the_text():
    text = "  " + prose(230_000, seed=2).replace("\n", "  \n") + " zebra"  # several blocks
    Path("text").write_text(text, "utf-8")
    score = loaded(train_words([TRAIN], 300)).score("text", tokens="out.parquet")
    ends = [match.end() for match in WORD.finditer(text)]
    assert pd.read_parquet("out.parquet").offset.tolist() == [0, *ends[:-1]]
    assert (score.characters, score.words, score.tokens) == (len(text), len(ends), len(ends))
