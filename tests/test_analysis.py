import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from lmlab.comparisons.scaling import measure as scaling
from lmlab.comparisons.scaling.measure import CHINCHILLA, Law
from lmlab.comparisons.sides import bits_by_character
from lmlab.comparisons.words import kinds as words
from lmlab.scoring.metrics import top_prediction
from lmlab.scoring.windows import bits_by_context
from lmlab.studies.calibration import measure as calibration
from lmlab.studies.position.measure import spans
from lmlab.studies.routing import measure as routing


def test_a_confidence_of_one_shares_the_last_bin():
    found = top_prediction(np.array([0.95, 1.0]), np.array([True, False]))
    assert found["calibration_error"] == pytest.approx(0.475)


def sharpened_table(temperatures):
    """A model that knows the truth, but states it too sharply by each position's temperature."""
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (len(temperatures), 8))
    targets = (logits + random.gumbel(size=logits.shape)).argmax(1)
    logits *= temperatures[:, None]
    return calibration.token_columns(logits - np.log(np.exp(logits).sum(1, keepdims=True)), targets)


def test_a_truthful_model_is_calibrated():
    bins = calibration.all_candidates(sharpened_table(np.ones(40_000)))
    assert bins["observed"] == pytest.approx(bins["predicted"], abs=0.015)
    assert all(start <= p for start, p in zip(bins["starts"], bins["predicted"], strict=True))


def test_the_temperature_is_found_on_other_text_than_it_is_scored_on():
    found = calibration.temperature_scaling(sharpened_table(np.full(40_000, 1.5)), 100)
    assert found["temperatures"] == [1.5, 1.5]
    assert found["after"]["calibration_error"] < 0.01 < 0.08 < found["before"]["calibration_error"]
    even_sharp = np.where(np.arange(40_000) // 100 % 2, 0.7, 2.0)
    assert calibration.temperature_scaling(sharpened_table(even_sharp), 100)["temperatures"] == [
        0.7,
        2.0,
    ]


def test_every_length_of_context_is_measured_on_the_same_targets():
    model = tiny.model(tiny.saved_network(tiny.NETS["rope"]))
    tokens, margin = np.random.default_rng(0).integers(8, size=90), 21
    assert spans(21)[7:] == [(8, 8), (9, 16), (17, 21)]

    def bits(target, context):
        log_p = model.predict(tokens[None, target - context : target])[0, -1]
        return -log_p[tokens[target]] / np.log(2)

    found = bits_by_context(model, tokens, spans(21), margin)
    for (first, last), mean in zip(spans(21), found.values(), strict=True):
        width = last - first + 1
        expected = [bits(t, first + (t - first) % width) for t in range(margin, 90)]
        assert mean == pytest.approx(np.mean(expected), abs=1e-5)


def test_routing_by_token_and_by_chance():
    tokens = np.arange(4000) % 8
    assert routing.explained(tokens, tokens % 4) == pytest.approx(1)
    assert routing.explained(tokens, np.arange(4000) // 1000) == pytest.approx(0)


def test_bits_are_aligned_on_characters():
    table = {
        "offset": [0, 2, 3, 3],
        "bits": [4.0, 1.0, 2.0, 5.0],
    }  # "ab", then "é" in two, then "c"
    assert bits_by_character(table, 4).tolist() == [2, 2, 3, 5]


def test_a_known_law_is_recovered():
    law = Law(1.7, 40.0, 0.35, 400.0, 0.5)
    n, d = (
        np.append(axis, 1e7) for axis in np.meshgrid([1e4, 4e4, 2e5, 1e6], [1e5, 3e5, 1e6, 4e6])
    )
    assert scaling.fit_law(n, d, law.loss(n, d)) == pytest.approx(law, rel=0.02)
    truths, covered = law._asdict() | {"predicted": law.loss(1e7, 1e7)}, []
    for seed in range(8):
        noisy = law.loss(n, d) + np.random.default_rng(seed).normal(0, 0.005, len(n))
        noisy[-1] = 99  # which the fit must not see
        for name, term in scaling.describe_fit(n, d, noisy).items():
            assert 0.5 * truths[name] < term["low"] < term["high"] < 2 * truths[name]
            covered.append(term["low"] < truths[name] < term["high"])
    assert np.mean(covered) > 0.8


def test_the_frontier_against_the_closed_form():
    _, a, alpha, b, beta = law = CHINCHILLA
    best = (alpha * a / (beta * b)) ** (1 / (alpha + beta)) * (1e20 / 6) ** (beta / (alpha + beta))
    assert scaling.frontier(law, np.array([1e20]))["size"] == pytest.approx([best], rel=0.01)


def test_exact_match():
    assert scaling.exact_match(np.array([1, 1, 1, 0, 1], bool), 2) == 0.5


def test_words():
    known = words.known_words("a Zed, a Zed", ["Zed", "s a"])
    assert "".join(map(str, words.character_kinds("a Zed, a Zed", known))) == "011113002222"
    assert words.real_share("a Zed", known) == 0.5
    assert words.WORD.findall("他说ok了 café") == ["他", "说", "ok", "了", "café"]
    assert (words.repetition("abcdefghijklmnop"), words.repetition("a" * 21)) == (0, 0.9)


@given(st.lists(st.text("ab 1.\n\0e\u0301中〇ก\u0e31", max_size=30), min_size=1, max_size=4))
def test_known_words_are_those_of_the_unbroken_text(texts):
    text, *blocks = texts
    shared = set(words.WORD.findall(text)) & set(words.WORD.findall("".join(blocks)))
    assert words.known_words(text, blocks) == shared
