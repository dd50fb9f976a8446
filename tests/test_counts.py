"""Both ways of counting, that of training and that of a new text, against a plain search."""

import math
from unittest.mock import patch

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from lmlab.core.saved import WEIGHTS, SavedModel
from lmlab.nets.counts.experts import CountsConfig
from lmlab.nets.counts.recency import recent_counts
from lmlab.nets.counts.scoring import ScoringCounts, Tables
from lmlab.nets.counts.training import training_counts
from lmlab.nets.network import Network
from lmlab.scoring.tables import join, model_rows
from lmlab.scoring.windows import sliding, token_bits
from lmlab.training.batches import Batches
from lmlab.training.settings import Plan

CONFIG = CountsConfig(order=3, windows=[3, 9], window_order=2, unigram_windows=[1, 12])
VOCAB = 3
texts = st.lists(st.integers(0, VOCAB - 1), min_size=1, max_size=40)


def earlier(text, place, length):
    gram = text[place + 1 - length : place + 1] if place + 1 >= length else None
    return [p for p in range(length - 1, place) if text[p + 1 - length : p + 1] == gram]


def counts(text, place, expert):
    def kind(p):
        if not earlier(text, p + 1, expert.order + 1):
            return "first"
        return "again" if earlier(text, p + 1, expert.order + 2) else "wider"

    if expert.order == 0:
        return np.bincount(text[: place + 1][-expert.lookback :], minlength=VOCAB)
    places = earlier(text, place, expert.order)
    kept = [p for p in places if kind(p) == expert.kind or place - p <= expert.lookback]
    return np.bincount([text[p + 1] for p in kept], minlength=VOCAB)


def expected(text, places):
    """(places, experts, vocabulary) counts, and (places, order) latest followers."""
    table = np.array([[counts(text, p, expert) for expert in CONFIG.experts] for p in places])
    found = [[earlier(text, p, length) for length in (1, 2, 3)] for p in places]
    return table, [[text[each[-1] + 1] if each else VOCAB for each in row] for row in found]


@pytest.fixture(autouse=True, scope="module")
def short_texts_take_every_path():
    with patch("lmlab.nets.counts.experts.PIECE", 8), patch("lmlab.nets.counts.trie.FEW_PLACES", 8):
        yield


@given(texts)
def test_training_counts_earlier_text_only(text):
    table, latest = expected(text, range(len(text)))
    found = training_counts(np.array(text), VOCAB, CONFIG)
    assert found.totals.tolist() == table.sum(2).tolist() and found.latest.tolist() == latest
    assert found.hits[:-1].tolist() == [table[p, :, t].tolist() for p, t in enumerate(text[1:])]


@given(texts, st.lists(st.booleans(), min_size=1))
def test_training_counts_only_the_places_that_are_wanted(text, wanted):
    wanted = np.array(wanted[: len(text)])
    found = training_counts(np.array(text), VOCAB, CONFIG, wanted)
    assert len(found.totals) == wanted.sum()
    for start in wanted.nonzero()[0]:
        place, window = len(text) - len(wanted) + start, found.at(torch.tensor([start]), 1)
        table, latest = expected(text, [place])
        assert window.totals[0].tolist() == table.sum(2).tolist()
        assert window.latest[0].tolist() == latest
        for token in text[place + 1 : place + 2]:
            assert window.hits[0].tolist() == table[..., token].tolist()


@given(texts, texts, st.integers(1, 40), st.integers(1, 40))
def test_a_new_text_is_counted_as_if_it_followed_the_training_text(train, new, piece, asked):
    tables, rows = Tables(np.array(train), VOCAB, CONFIG), np.array([new, new[::-1]])
    lengths, random = np.zeros(rows.shape, np.uint8), np.random.default_rng(0)
    for read in range(0, len(new), piece):
        end = min(read + piece, len(new))
        start = max(end - asked, read)
        reading = ScoringCounts(tables, rows[:, :end], lengths[:, :end], end - read, end - start)
        weights = random.random(reading.totals.shape, np.float32)
        sums = reading.weighted_counts(weights)
        targets = random.integers(VOCAB, size=(2, end - start, 1))
        hits = reading.weighted_hits(weights, targets)
        np.testing.assert_allclose(hits, np.take_along_axis(sums, targets, 2), 1e-5)
        for index, row in enumerate(rows.tolist()):
            table, latest = expected(train + row, range(len(train) + start, len(train) + end))
            assert reading.totals[index].tolist() == table.sum(2).tolist()
            assert reading.latest[index].tolist() == latest
            np.testing.assert_allclose(
                sums[index], (weights[index, ..., None] * table).sum(1), 1e-5
            )


@given(texts, st.sampled_from([1, 5, 33, 64, 70]))
def test_the_recency_boost_against_a_count_at_each_place(before, time):
    torch.manual_seed(time)
    windows, text = [1, 7, 50], before + torch.randint(VOCAB, (time,)).tolist()
    weights, seen = torch.randn(1, time, 3), torch.tensor([[VOCAB] * 50 + text])
    ends = range(len(before) + 1, len(text) + 1)
    tallies = [[[text[:end][-w:].count(t) for t in range(VOCAB)] for w in windows] for end in ends]
    plain = (weights[..., None] * torch.tensor(tallies).log1p()).sum(2)
    torch.testing.assert_close(recent_counts(weights, seen, windows, VOCAB, torch.log1p), plain)


def test_no_training_window_has_seen_its_own_tokens():
    counted = training_counts(np.arange(10), 10, CountsConfig(recency=[12]))
    seen = counted.at(torch.tensor([1, 6, 8, 13]), 3).seen
    kept = [[token for token in row if token < 10] for row in seen.tolist()]
    assert kept == [[0, 1, 2, 3], [*range(9)], [8, 9, 0], [*range(6)]]


def test_training_sees_the_loss_that_scoring_would_give():
    net = tiny.model(tiny.saved_network({"counts": tiny.COUNTS})).net
    tokens, known = torch.randint(8, (1, 21)), len(net.counts.text)
    scored = net(tokens[:, :-1], targets=tokens[:, 1:]).log_probs
    whole = np.append(net.counts.text, tokens)
    net.counts.trained = training_counts(whole, 8, net.config.counts)
    trained = net(tokens[:, :-1], targets=tokens[:, 1:], starts=torch.tensor([known])).log_probs
    torch.testing.assert_close(trained, scored)


def test_the_folder_alone_recalls_the_training_text_but_not_the_held_out_slice():
    # Its first tenth recurs, so that the gate learns to trust a match.
    text = tiny.random_text(4000)
    data = tiny.dataset(text[:400] + text, tiny.LETTERS)
    settings = {"steps": 100, "batch": 16, "hold_out": 0.1, "optimizer": {"rate": 0.02}}
    model = tiny.model(tiny.trained(data, tiny.config({"counts": {"order": 8}}, **settings)).model)

    def bits(tokens):
        return token_bits(sliding(model, tokens), tokens).mean()

    assert bits(data.train[3000:3400]) < 2 and bits(data.train[2000:2400]) > np.log2(6) - 0.05


@pytest.mark.parametrize(("more", "kept"), [([1, 2, 3], [1, 2, 3]), ([4, 5], [1, 2, 3, 4, 5])])
def test_fine_tuning_adds_a_new_text_and_never_counts_one_twice(more, kept):
    counts = Network(tiny.config({"counts": {}}).net, 8).counts
    for text in map(np.array, ([1, 2, 3], more)):
        counts.learn(text, source=text)
    counts.prepare_training(np.ones(len(more), bool))
    assert not counts.trained.hits.any() and counts.text.tolist() == kept


@pytest.mark.parametrize("train", [{}, {"keep_best": True, "hold_out": 0.1, "evaluations": 1}])
def test_a_long_text_is_drawn_from_evenly(train):
    data = tiny.dataset(tiny.random_text(4959), tiny.LETTERS)  # with the primer, 99 * 50 + 10
    stored = tiny.trained(data, tiny.config({"counts": {"max_tokens": 1000}}, **train)).model
    passages = [data.train[start : start + 10] for start in range(0, 4960, 50)]
    assert stored.arrays["counts._extra_state"].tolist() == np.ravel(passages).tolist()


@pytest.mark.parametrize("windows", ["random", "shuffled"])
def test_counting_only_what_is_visited_trains_the_same_weights(windows):
    data = tiny.dataset(tiny.random_text(2000), tiny.LETTERS)
    config = tiny.config({"counts": tiny.COUNTS}, steps=5, windows=windows)
    assert Plan(data, config.train, config.net).batches.visited(5).mean() < 0.5
    some = tiny.trained(data, config).model
    with patch.object(Batches, "visited", lambda self, _: np.ones(len(self.tokens), bool)):
        assert tiny.trained(data, config).model.weights_sha256() == some.weights_sha256()


def test_a_stored_trie_is_mapped_and_predicts_like_one_that_is_counted(tmp_path, monkeypatch):
    data = tiny.dataset(tiny.random_text(2000), tiny.LETTERS)
    config, tokens = tiny.config({"counts": tiny.COUNTS}), data.train[None, 100:120]
    plain = tiny.trained(data, config).model
    monkeypatch.setattr("lmlab.nets.counts.layer.LONG_TEXT", 1000)
    monkeypatch.setattr("lmlab.core.saved.MIN_MAPPED", 1000)
    tiny.trained(data, config).model.write(tmp_path / "model")
    stored, counted = SavedModel.read(tmp_path / "model"), tiny.model(plain).predict(tokens)
    assert "counts.trie.keys" not in plain.arrays
    assert isinstance(stored.arrays["counts.trie.keys"].base, np.memmap)
    np.testing.assert_equal(stored.arrays, load_file(tmp_path / "model" / WEIGHTS))

    with patch("lmlab.nets.counts.scoring.count_nodes", side_effect=AssertionError):
        model = tiny.model(stored)
        np.testing.assert_array_equal(model.predict(tokens), counted)
    model.net.counts.learn(data.valid, source=data.valid)
    assert "counts.trie.keys" not in model.net.state_dict()


@pytest.mark.parametrize("mixer", ["none", "full"])
def test_a_long_text_scores_as_if_each_window_were_predicted_whole(mixer):
    net = {"counts": tiny.COUNTS, "layers": 2, "mixers": [mixer], "conv": 3, "context": 24}
    model = tiny.model(tiny.saved_network(net))
    tokens = np.random.default_rng(0).integers(3, size=70)
    plain = []
    for place in range(1, len(tokens)):
        start = max(math.ceil((place - 24) / 6) * 6, 0)
        plain.append(-model.predict(tokens[None, start:place])[0, -1, tokens[place]] / np.log(2))
    np.testing.assert_allclose(join(model_rows(model, tokens, top=False))["bits"], plain, atol=1e-4)
    np.testing.assert_allclose(join(model_rows(model, tokens))["bits"], plain, atol=1e-4)
