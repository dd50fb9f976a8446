import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmlab.analysis import calibration, comparison, position, routing, scaling, words


def test_a_confidence_of_one_shares_the_last_bin():
    found = calibration.top_prediction(np.array([0.95, 1.0]), np.array([True, False]))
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


def test_positions_are_grouped():
    means = position.by_position(np.arange(1.0, 41)[None], position.spans(40))
    assert list(means.items())[7:] == [("8", 8), ("9-16", 12.5), ("17-32", 24.5), ("33-40", 36.5)]


def test_routing_by_token_and_by_chance():
    tokens = np.arange(4000) % 8
    assert routing.explained(tokens, tokens % 4) == pytest.approx(1)
    assert routing.explained(tokens, np.arange(4000) // 1000) == pytest.approx(0)


def test_bits_are_aligned_on_characters():
    table = {
        "offset": [0, 2, 3, 3],
        "bits": [4.0, 1.0, 2.0, 5.0],
    }  # "ab", then "é" in two, then "c"
    assert comparison.bits_by_character(table, 4).tolist() == [2, 2, 3, 5]


def test_the_interval_covers_the_truth_although_neighbours_are_alike():
    random, covered = np.random.default_rng(0), 0
    for _ in range(60):
        shared, noise = random.exponential(2, 30_000), random.normal(0, 1, 300).repeat(100)
        found = comparison.paired_difference(shared, shared + 0.1 + noise)
        covered += found["low"] < 0.1 < found["high"]
        assert 0.1 < found["high"] - found["low"] < 0.4  # 2 x 1.96 / sqrt(300) is 0.23
    assert covered >= 52


def test_verdicts_allow_for_seeds():
    paired = comparison.paired_difference(np.ones(500), np.full(500, 0.99))
    assert comparison.verdict(paired, None) == "better"
    assert comparison.verdict(paired, {"sd": 0.001, "freedom": 2}) == "better"
    assert comparison.verdict(paired, {"sd": 0.001, "freedom": 1}) == "within noise"
    assert (
        comparison.verdict(comparison.paired_difference(np.ones(500), np.ones(500)), 0)
        == "within noise"
    )


def test_equal_models_are_told_apart_one_time_in_twenty():
    random, alarms = np.random.default_rng(0), 0
    for losses in random.normal(size=(4000, 4)):
        group = {"names": "abc", "bpc": {"sd": losses[:3].std(ddof=1)}}
        paired = {"difference": losses[3] - losses[:3].mean(), "beyond_text_noise": True}
        noise = comparison.seed_noise([group], "bpc")
        alarms += comparison.verdict(paired, noise, (3, 1)) != "within noise"
    assert alarms / 4000 == pytest.approx(0.05, abs=0.01)


def test_a_known_law_is_recovered():
    law = scaling.Law(1.7, 40.0, 0.35, 400.0, 0.5)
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
    _, a, alpha, b, beta = law = scaling.CHINCHILLA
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
