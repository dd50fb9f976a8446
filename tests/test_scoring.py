import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from lmlab import api
from lmlab.models.mixing import fit_weights
from lmlab.scoring.tables import Score
from lmlab.scoring.windows import strided, token_bits
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import train_bpe

NETWORK = tiny.model(tiny.saved_network())


def loaded(stored):
    stored.write(Path("model"))
    return api.load("model")


def test_bits_are_divided_by_characters_not_bytes():
    model = loaded(tiny.saved_ngram(tiny.dataset("x", BpeTokenizer([])), "uniform", 1))
    score = model.score_text("é🐕")
    assert (score.bytes, score.characters, score.tokens) == (6, 2, 6)
    assert (score.bpc, score.perplexity) == pytest.approx((24, 256))


def test_the_worked_example():
    score = Score(-np.log2([0.5, 0.25, 0.5, 0.125]).sum(), characters=20, bytes=20, tokens=4)
    assert (round(score.perplexity, 2), score.bpc) == (3.36, 0.35)


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
def test_a_bigram_scores_the_same_at_any_stride(stride):
    data = tiny.dataset(tiny.random_text(11))
    model, tokens = tiny.model(tiny.saved_ngram(data, order=2)), data.train
    whole = model.predict(tokens[None, :-1])[0, np.arange(11), tokens[1:]] / -np.log(2)
    np.testing.assert_allclose(token_bits(strided(model, tokens, 4, stride), tokens), whole, 1e-6)


@given(st.integers(1, 40), st.integers(1, 8), st.integers(1, 8))
def test_each_token_is_scored_once_in_the_first_window_that_reaches_it(count, window, stride):
    stride, tokens = min(stride, window), np.random.default_rng(0).integers(8, size=count + 1)
    starts = [next(s for s in range(0, 99, stride) if s + window > i) for i in range(count)]
    expected = [NETWORK.predict(tokens[None, s : i + 1])[0, -1] for i, s in enumerate(starts)]
    np.testing.assert_allclose(
        np.concatenate(list(strided(NETWORK, tokens, window, stride))), expected, atol=1e-5
    )


def test_the_table_adds_up_to_the_score():
    text = tiny.TEXT[:200_000] + "é🐕"
    model = loaded(tiny.saved_ngram(tiny.dataset(text[:5000], train_bpe([text[:5000]], 280))))
    Path("text").write_bytes(text.encode())
    score = model.score("text", tokens="out.parquet")
    table = pd.read_parquet("out.parquet")
    assert model.decode(table.token) == text and len(table) == score.tokens
    assert table.bits.to_numpy().sum(dtype=float) == pytest.approx(score.bits)
    assert table.offset.tolist()[-6:] == [200_000, 200_001, 200_001, 200_002, 200_002, 200_002]
    assert (table.confidence >= np.exp2(-table.bits) - 1e-6).all()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.tips, self.text, self.in_token = set(), [], "", False
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        self.in_token = "data-tip" in dict(attributes)
        self.tips += [dict(attributes)["data-tip"]] if self.in_token else []

    def handle_endtag(self, tag):
        self.in_token = False

    def handle_data(self, data):
        self.text += data * self.in_token


def test_markup_stays_text_on_the_page():
    text = '</pre><script>alert("é🐕")</script> &amp; " onclick="x\n' * 3
    model = loaded(tiny.saved_ngram(tiny.dataset(text, train_bpe([text], 275))))
    Path("<img>.txt").write_bytes(text.encode())
    score = model.score("<img>.txt", html="page.html")
    page = Page(Path("page.html").read_text("utf-8"))
    assert page.text == text
    assert not page.tags & {"script", "img", "onclick", "link", "src"}
    bits = re.findall(r": ([\d.]+) bits", "".join(page.tips))
    assert len(bits) == score.tokens and sum(map(float, bits)) == pytest.approx(score.bits, abs=0.5)


def test_mixture_weights_recover_the_source():
    random, a, b = np.random.default_rng(0), np.array([0.8, 0.1, 0.1]), np.array([0.1, 0.2, 0.7])
    tokens = random.choice(3, 20_000, p=0.3 * a + 0.7 * b)
    assert fit_weights(-np.log2([a[tokens], b[tokens]])) == pytest.approx([0.3, 0.7], abs=0.02)


def test_a_model_of_one_document_streams_a_table_with_newlines_between_its_rows():
    Path("rows.csv").write_text("id,text\n1,abc\n2,fed\n")
    for tokenizer in (None, BpeTokenizer([])):
        model = loaded(tiny.saved_ngram(tiny.dataset(tiny.random_text(99), tokenizer)))
        assert model.score("rows.csv", stream=True) == model.score_text("abc\nfed")
