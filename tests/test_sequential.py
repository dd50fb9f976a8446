"""Seeds until a verdict, the search beside its baseline, and the multiplier: all by simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation import MARGIN, WORLDS, World, share

from lmlab.comparisons.intervals import Losses, compare
from lmlab.comparisons.multiplier import multiplier

TRIALS = 400


@pytest.mark.parametrize("name", WORLDS)
def test_the_whole_procedure_errs_at_most_one_time_in_twenty(name):
    assert share({"better", "worse"}, TRIALS, **WORLDS[name]) <= 0.05
    assert share({"equivalent"}, TRIALS, effect=MARGIN, **WORLDS[name]) <= 0.05


def test_it_finds_what_is_there_and_pairs_need_fewer_seeds():
    assert share({"better"}, 100, effect=-MARGIN) > 0.9
    assert share({"equivalent"}, 100) > 0.9
    paired, unpaired = (
        np.mean([World(seed, paired=each).verdict()["seeds"] for seed in range(50)])
        for each in (True, False)
    )
    assert paired < 0.75 * unpaired


def test_it_stops_when_the_text_is_too_short_and_when_the_seeds_run_out():
    short = [World(seed, text=0.03, own=0.002).verdict() for seed in range(40)]
    stopped = [row for row in short if "too short" in (row["reason"] or "")]
    assert len(stopped) > 30 and np.median([row["seeds"] for row in stopped]) == 4
    noisy = World(0, own=0.2).verdict()
    assert (noisy["verdict"], noisy["seeds"]) == ("within noise", 20)
    assert noisy["reason"] == "20 seeds were not enough to tell"


@pytest.mark.parametrize("seeds", [2, 3])
@pytest.mark.parametrize("text", [0.3, 1, 3])
def test_few_seeds_against_a_count_model(seeds, text):
    random = np.random.default_rng(0)

    def has_winner():
        network = random.normal(size=(seeds, 1)) + random.normal(0, 0.3, (seeds, 30))
        counts = random.normal(0, text * (30 / seeds) ** 0.5, (1, 30))
        return compare(Losses(counts, False), Losses(network, True))["verdict"] != "within noise"

    assert np.mean([has_winner() for _ in range(2000)]) <= 0.05


def test_with_pairs_and_no_noise_of_the_text_it_is_scipys_paired_test():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    found = compare(*(Losses(x[:, None].repeat(8, 1), True, "alike") for x in (a, b)))
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_rel(b, a).confidence_interval()
    )


@pytest.mark.parametrize(("best", "chosen"), [(0.2, 0.2), (0.003, 0.00313), (50, 0.4)])
def test_a_search_extends_three_times_at_most(best, chosen):
    world = World(0, own=0, curvature=0.1)
    world.best = best
    row = world.verdict()
    assert row["chosen"][0] == {"train.optimizer.rate": chosen}
    assert any("at the edge" in note for note in row["caveats"]) == (best == 50)


def test_a_side_leaves_its_baselines_setting_only_for_a_real_gain():
    class Shifted(World):
        def _blocks(self, run):
            self.best = 0.025 * run.config.train.steps
            return super()._blocks(run)

    def moves(kind, **world):
        chosen = (kind(seed, **world).verdict(None)["chosen"] for seed in range(100))
        return np.mean([a != b for a, b in chosen])

    assert moves(World, curvature=0.005) <= 0.05
    assert moves(Shifted, curvature=0.03) > 0.8


@given(st.floats(0.3, 3.5), st.floats(0.01, 1), st.floats(0.5, 2))
def test_the_multiplier_of_a_side_that_saves_a_known_share(saving, slope, cost):
    budgets = [1e9, 4e9, 16e9]
    baseline = [(flops, 9 - slope * np.log(flops)) for flops in budgets]
    other = [(cost * flops, 9 - slope * np.log(saving * cost * flops)) for flops in budgets]
    found = multiplier(baseline, other, 0.1 * slope)
    expected = [saving, saving / np.exp(0.1), saving * np.exp(0.1)]
    assert list(found.values()) == pytest.approx(expected)


def test_no_multiplier_far_outside_the_budgets():
    baseline = [(1, 3.0), (4, 2.8)]
    assert multiplier(baseline, [(1, 2.71), (4, 2.51)], 0.02)["multiplier"] == pytest.approx(2**2.9)
    assert multiplier(baseline, [(1, 2.71), (4, 2.51)], 0.02)["multiplier_high"] is None
    assert multiplier(baseline, [(1, 2.69), (4, 2.49)], 0)["multiplier"] is None
    assert multiplier([(1, 3.0), (4, 3.1)], [(1, 2.9), (4, 3.2)], 0)["multiplier"] is None


def test_the_multipliers_interval_holds_the_truth_and_a_steady_gain_has_no_trend():
    rows = [World(seed, effect=-0.1).verdict(scales=[1, 4]) for seed in range(150)]
    assert np.mean([row["multiplier_low"] < 2 < row["multiplier_high"] for row in rows]) >= 0.95
    assert np.mean([row["trend"] != "unclear" for row in rows]) <= 0.08


def test_a_gain_that_fades():
    class Fading(World):
        def _blocks(self, run):
            self.effect = -0.1 / (run.config.train.scale or 1)
            return super()._blocks(run)

    row = Fading(0).verdict(scales=[1, 4])
    assert row["trend"] == "fades" and [each["scale"] for each in row["budgets"]] == [1, 4]
    assert row["difference"] == row["budgets"][1]["difference"]
