from collections import Counter

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from lmlab.ngram import model as ngram_model
from lmlab.ngram.lookup import Lookup
from lmlab.ngram.smoothing import discounts
from lmlab.scoring import tables
from lmlab.scoring.tables import join, model_rows
from lmlab.scoring.windows import bits_of, disjoint, sliding, token_bits
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.tokens import encode
from lmlab.tokenizers.words import WordTokenizer, train_words


def textbook(texts, size, order, modified, start=None):
    """Interpolated Kneser-Ney, from dictionaries. Sentences begin with the token `start`."""

    def grams(n):
        return Counter(tuple(t[i : i + n]) for t in texts for i in range(len(t) - n + 1))

    counts = {n: Counter(gram[1:] for gram in grams(n + 1)) for n in range(1, order)}
    for n in range(2, order):
        counts[n].update({gram: c for gram, c in grams(n).items() if gram[0] == start})
    counts[order] = grams(order)

    def discount(n, count):
        of = Counter(counts[n].values())
        if not modified:
            return of[1] / (of[1] + 2 * of[2]) if of[1] else 0.5
        if of[1] and of[2] and of[3]:
            y = of[1] / (of[1] + 2 * of[2])
            three = [
                1 - 2 * y * of[2] / of[1],
                2 - 3 * y * of[3] / of[2],
                3 - 4 * y * of[4] / of[3],
            ]
            if min(three) > 0:
                return three[min(count, 3) - 1]
        return 0.5 * min(count, 3)

    def distribution(history):
        p = np.full(size, 1 / size)
        for n in range(1, min(order, len(history) + 1) + 1):
            context = tuple(history[len(history) - n + 1 :])
            if after := {gram[-1]: c for gram, c in counts[n].items() if gram[:-1] == context}:
                total = sum(after.values())
                p *= sum(discount(n, c) for c in after.values()) / total
                for token, c in after.items():
                    p[token] += (c - discount(n, c)) / total
        return p

    return distribution


def assert_as_textbook(data, order, modified):
    kind = "modified-kneser-ney" if modified else "kneser-ney"
    valid = data.valid.tolist()
    oracle = textbook([data.train.tolist()], len(data.tokenizer.pieces), order, modified)
    found = tiny.model(tiny.saved_ngram(data, kind, order)).predict(data.valid[None])[0]
    np.testing.assert_allclose(
        np.exp(found), [oracle(valid[: i + 1]) for i in range(len(valid))], rtol=1e-4
    )


@given(
    st.text("abc", min_size=8, max_size=150),
    st.text("abcd", max_size=12),
    st.integers(1, 6),
    st.booleans(),
)
def test_against_dictionaries(train, other, order, modified):
    assert_as_textbook(tiny.dataset(train, tiny.LETTERS, train[:8] + other), order, modified)


@pytest.mark.parametrize("order", [7, 8, 15])
def test_orders_whose_contexts_overflow_64_bits(order):
    text = tiny.TEXT[:600] + tiny.TEXT[100:400]
    assert_as_textbook(
        tiny.dataset(text, train_bpe([text], 400), text[90:200] + "zq" + text[:60]), order, False
    )


@pytest.mark.parametrize("kind", ["kneser-ney", "modified-kneser-ney"])
def test_undefined_discounts_fall_back_and_unseen_symbols_stay_possible(kind):
    data = tiny.dataset("ab" * 50, tiny.LETTERS, "abfab")
    stored = tiny.saved_ngram(data, kind, 2)
    model = tiny.model(stored)
    assert np.isfinite(token_bits(sliding(model, data.valid), data.valid)).all()
    np.testing.assert_allclose(np.exp(model.predict(data.valid[None])).sum(-1), 1, rtol=1e-6)
    assert bool(stored.config["fallback_orders"]) == (kind != "kneser-ney")
    assert discounts(np.array([49, 50]), modified=False) == ([0.5] * 3, True)


def test_add_one():
    data = tiny.dataset("aab")  # after the newline that primes it
    p = np.exp(tiny.model(tiny.saved_ngram(data, "add-one", 1)).predict(data.train[None]))
    np.testing.assert_allclose(p[0, 0], [2 / 7, 3 / 7, 2 / 7], rtol=1e-6)


def assert_rows_match_the_distributions(data, kind, order):
    model = tiny.model(tiny.saved_ngram(data, kind, order))
    for in_windows, way in [(False, sliding), (True, disjoint)]:
        log_p = np.concatenate(list(way(model, data.valid)))
        table, places = join(model_rows(model, data.valid, in_windows)), np.arange(len(log_p))
        np.testing.assert_allclose(table["bits"], bits_of(log_p, data.valid[1:]), atol=1e-4)
        np.testing.assert_allclose(np.log(table["confidence"]), log_p.max(1), atol=1e-4)
        np.testing.assert_allclose(log_p[places, table["top"]], log_p.max(1), atol=1e-4)


@given(st.text("abc", min_size=8, max_size=150), st.text("abcd", max_size=12), st.integers(1, 6))
def test_scoring_with_no_distribution_written_out(train, other, order):
    data = tiny.dataset(train, tiny.LETTERS, train[:8] + other)
    assert_rows_match_the_distributions(data, "kneser-ney", order)


@pytest.mark.parametrize(
    ("kind", "order"),
    [("uniform", 1), ("add-one", 1), ("kneser-ney", 15), ("modified-kneser-ney", 5)],
)
def test_the_same_over_many_windows_and_batches(kind, order, monkeypatch):
    monkeypatch.setattr(tables, "COUNTED_AT_ONCE", 300)
    text = tiny.TEXT[:9000]
    data = tiny.dataset(text, train_bpe([text], 400), tiny.TEXT[8000:10_000])
    assert_rows_match_the_distributions(data, kind, order)


def test_a_context_is_sought_once_however_long_it_is():
    """Or its followers would be listed again for each place, at the cost of the vocabulary."""
    text = tiny.random_text(9).join(tiny.random_text(300)) * 2
    data = tiny.dataset(text, train_bpe([], 256))
    places = np.arange(1, len(data.valid))
    lookup = Lookup(tiny.model(tiny.saved_ngram(data, order=12)), data.valid, places, places)
    assert len(lookup.matches) == 11
    assert all(len(set(match.context)) == len(match.context) for match in lookup.matches)


LINES = st.lists(st.text("abc", max_size=9), min_size=1, max_size=20)


@given(LINES, st.text("abcd", max_size=9), st.integers(2, 6), st.booleans())
def test_sentences_against_dictionaries(lines, other, order, modified):
    data = tiny.dataset("\n".join(lines) + "\n", tiny.LETTERS, f"{other}\n{lines[0]}")
    sentences = [encode(tiny.LETTERS, f"\n{line}\n").tolist() for line in lines]
    oracle = textbook(sentences, len(tiny.LETTERS.pieces), order, modified, data.primer)
    kind = "modified-kneser-ney" if modified else "kneser-ney"
    model = tiny.model(tiny.saved_ngram(data, kind, order, per_line=True))
    expected = [oracle(data.valid[: i + 1].tolist()) for i in range(len(data.valid))]
    np.testing.assert_allclose(np.exp(model.predict(data.valid[None])[0]), expected, rtol=1e-4)


def assert_each_sequence_is_alone(model, texts):
    sequences = [np.append(model.primer, encode(model.tokenizer, text)) for text in texts]
    bounds = np.cumsum([0, *map(len, sequences)])
    alone = [[0, *bits_of(model.predict(each[None])[0, :-1], each[1:])] for each in sequences]
    found = model.sequence_bits(np.concatenate(sequences), bounds)
    np.testing.assert_allclose(found, np.concatenate(alone), atol=1e-4)


@given(
    st.text("aabc\n\0", min_size=8, max_size=99),
    st.lists(st.text("abd\n\0", max_size=9), max_size=5),
    st.integers(1, 6),
    st.fixed_dictionaries({"per_line": st.booleans(), "count_unknown": st.booleans()}),
)
def test_many_sequences_at_once(train, others, order, settings):
    data = tiny.dataset(" ".join(train), WordTokenizer("\0abd"))
    model = tiny.model(tiny.saved_ngram(data, order=order, **settings))
    assert_each_sequence_is_alone(model, [" ".join(text) for text in (train, *others)])


@pytest.mark.parametrize(
    ("kind", "order"), [("uniform", 1), ("add-one", 1), ("modified-kneser-ney", 12)]
)
@pytest.mark.parametrize("per_line", [False, True])
def test_the_same_in_many_batches(kind, order, per_line, monkeypatch):
    monkeypatch.setattr(ngram_model, "HASHED_AT_ONCE", 300)
    monkeypatch.setattr(ngram_model, "SORTED_AT_ONCE", 300)
    data = tiny.dataset(tiny.TEXT[:9000], train_words([tiny.TEXT[:9000]], 400))
    model = tiny.model(tiny.saved_ngram(data, kind, order, per_line=per_line, max_tokens=1200))
    assert_each_sequence_is_alone(model, tiny.TEXT[5000:11_000].split("\n"))
