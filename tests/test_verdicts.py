"""The interval against simulations and SciPy, and the search and seeds that feed it."""

import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lmlab import api
from lmlab.comparisons.caveats import caveats
from lmlab.comparisons.intervals import MIN_BLOCKS, Losses, block_means, compare
from lmlab.core.errors import LabError
from lmlab.core.params import Params
from lmlab.core.saved import write_seeds
from lmlab.report.tables import verdict_cells
from lmlab.tokenizers.tokens import TrainingTokens
from lmlab.training import search
from lmlab.training.entries import read_entry
from lmlab.training.run import Run

TRIALS = 1500
RATE = "train.optimizer.rate"


def simulated(random, characters, seed_sd, shift=0.0, seeds=3):
    """Losses that stay alike over a word, as real ones do, of a design and of each of its seeds."""
    words = characters // 5
    design = random.normal(0, 0.3, words)
    runs = random.normal(shift, seed_sd, (seeds, 1)) + random.normal(0, 0.4, (seeds, words))
    return Losses(np.stack([block_means((design + run).repeat(5)) for run in runs]), seeded=True)


# A text of 20 KB leaves 2,000 characters to validate on.
@pytest.mark.parametrize("characters", [2000, 20_000])
@pytest.mark.parametrize("seed_sd", [0.0, 0.01, 0.05])
def test_equal_sides_get_a_winner_at_most_one_time_in_twenty(characters, seed_sd):
    random, trials = np.random.default_rng(0), TRIALS * 2 // (1 + characters // 10_000)
    pairs = ((simulated(random, characters, seed_sd) for _ in "ab") for _ in range(trials))
    winners = [compare(*pair)["verdict"] != "within noise" for pair in pairs]
    assert 0.02 < np.mean(winners) <= 0.05


@pytest.mark.parametrize("passages", [MIN_BLOCKS, 20])
def test_the_fewest_passages_allowed_give_no_more_false_winners(passages):
    random = np.random.default_rng(0)
    shape = TRIALS, 2, 1, passages
    pairs = random.normal(size=shape) + random.normal(0, 0.5, (TRIALS, 2, 3, passages))
    winners = [compare(Losses(a, True), Losses(b, True))["verdict"] for a, b in pairs]
    assert 0.02 < 1 - winners.count("within noise") / TRIALS < 0.07


@pytest.mark.parametrize("seed_sd", [0.0, 0.03])
def test_a_difference_of_the_stated_size_is_found_four_times_in_five(seed_sd):
    random = np.random.default_rng(0)

    def experiment(shift):
        return compare(simulated(random, 2000, seed_sd), simulated(random, 2000, seed_sd, shift))

    size = np.median([experiment(0)["detectable"] for _ in range(200)])
    verdicts = [experiment(-size)["verdict"] for _ in range(500)]
    assert 0.7 < verdicts.count("better") / 500 < 0.9 and "worse" not in verdicts


def test_with_one_source_of_noise_it_is_scipys_t_test():
    random = np.random.default_rng(0)
    a, b = random.normal(size=3), random.normal(0, 3, size=5)
    found = compare(*(Losses(x[:, None].repeat(8, 1), True) for x in (a, b)))
    welch = stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(welch)
    a, b = random.normal(size=(2, 12))
    found = compare(Losses(a[None], False), Losses(b[None], False))
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_rel(b, a).confidence_interval()
    )


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.floats(-1, 1))
def test_the_verdict_follows_from_the_interval_that_is_shown(seed, first, second, shift):
    random = np.random.default_rng(seed)
    a, b = simulated(random, 700, 0.1, 0, first), simulated(random, 700, 0.1, shift, second)
    found, mirrored = compare(a, b), compare(b, a)
    assert (found["low"], found["high"]) == pytest.approx((-mirrored["high"], -mirrored["low"]))
    interval, _, verdict = verdict_cells(found)
    if min(first, second) == 1:
        assert verdict == "needs seeds" and "to" not in interval
    else:
        signs = "".join(word[0] for word in interval.partition("(")[2].split(" to "))
        assert verdict == {"--": "better", "-+": "within noise", "++": "worse"}[signs]


DATA = tiny.dataset(tiny.TEXT[:9000], valid=tiny.TEXT[9000:11_000])
RECIPE = {"net": tiny.BASE | {"layers": 1}, "train": {"steps": 20, "batch": 4}}


def rates(*values):
    return {"train": {"optimizer": {"rate": list(values)}}}


def entry(recipe=None, **own):
    own |= {"recipe": "r", "tokenizer": "char"}
    tree = {"networks": {"n": own}, "recipes": {"r": RECIPE | (recipe or {})}}
    Path("entry.yaml").write_text(json.dumps(tree))
    return read_entry(Params(Path("entry.yaml")), "n")


def seeds_of(data=DATA, **own):
    runs = entry(**own)
    return [
        each.model
        for each in search.train_entry(runs, Run(None, data, tiny.RUNTIME), tiny.one_by_one)
    ]


def test_networks_that_differ_only_in_luck_get_no_winner():
    Path("text").write_text(tiny.TEXT[:2000])
    for seed in range(5):
        write_seeds(
            seeds_of(train={"seed": seed, "first_loss_margin": 1.0 + seed}), Path(f"{seed}")
        )
    found = {api.compare(a, b, "text")["verdict"] for a, b in combinations("01234", 2)}
    assert found == {"needs seeds"}
    write_seeds(seeds_of(seeds=3), Path("slow"))
    write_seeds(seeds_of(seeds=3, train={"seed": 3}), Path("again"))
    write_seeds(seeds_of(seeds=3, train={"optimizer": {"rate": 0.02}}), Path("tuned"))
    assert api.compare("slow", "again", "text")["verdict"] == "within noise"
    assert api.compare("slow", "tuned", "text")["verdict"] == "better"


def test_each_seed_is_the_run_that_the_chosen_setting_gives_alone():
    models = seeds_of(seeds=2, search=rates(1e-4, 0.02, 1e30), train={"seed": 4})
    found = models[0].config["search"]
    assert found["chosen"] == {RATE: 0.02} and not found["at_edge"]
    assert [trial["bpc"] is None for trial in found["trials"]] == [False, False, True]
    for seed, model in enumerate(models, 4):
        (alone,) = seeds_of(train={"seed": seed, "optimizer": {"rate": 0.02}})
        np.testing.assert_equal(model.arrays, alone.arrays)


def test_the_search_reads_the_validation_text_only_if_there_is_a_test_text():
    other = replace(DATA, valid=DATA.valid[::-1].copy())

    def trials(data):
        return seeds_of(data, search=rates(1e-3, 0.01))[0].config["search"]["trials"]

    assert trials(DATA) == trials(other)
    assert trials(replace(DATA, has_test=True)) != trials(replace(other, has_test=True))


def test_the_search_does_not_train_on_the_slice_that_judges_it():
    text = tiny.dataset(tiny.random_text(600), tiny.LETTERS)
    memorised = {"steps": 300, "batch": 16}
    found = seeds_of(text, search=rates(0.01, 0.02), train=memorised)[0].config["search"]
    assert len(TrainingTokens(text.train, search.HELD_OUT).held_out) == 256
    assert min(trial["bpc"] for trial in found["trials"]) > np.log2(6)


def test_unfair_comparisons_are_marked():
    (plain,), (edge,) = seeds_of(), seeds_of(search=rates(1e-8, 1e-7))
    moved = plain.config | {"trained_with": plain.config["trained_with"] | {"device": "cuda"}}
    notes = "\n".join(caveats({"a": plain.config, "b": edge.config}))
    assert f"For `b`, the best `{RATE}` is 0.0001, at the edge" in notes
    assert "The searches differ: none for `a`" in notes and "alike" not in notes
    notes = "\n".join(caveats({"a": plain.config, "b": moved}))
    assert "No side was searched" in notes and "not trained alike: cpu, fp32" in notes


def test_an_entry_can_set_replace_or_drop_what_its_recipe_searches():
    recipe = {"seeds": 3, "search": rates(1.0, 2.0)}
    assert (entry(recipe).seeds, entry(recipe).grid) == (3, {RATE: [1.0, 2.0]})
    assert not entry(recipe, search=None).grid
    assert not entry(recipe, train={"optimizer": {"rate": 5.0}}).grid
    both = entry(recipe, search={"net": {"width": [8, 16]}})
    pairs = [(each.net.width, each.train.optimizer.rate) for each in both.candidates]
    assert pairs == [(8, 1), (8, 2), (16, 1), (16, 2)]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"seeds": 0}, "networks.n.seeds"),
        ({"search": {"train": {"seed": [1, 2]}}}, "train.seed cannot be searched"),
        ({"search": {"tokenizer": ["a", "b"]}}, "tokenizer cannot be searched"),
        ({"search": {"train": {"steps": 5}}}, "search.train.steps"),
        ({"search": {"train": {"stesp": [5, 6]}}}, "train.stesp is not a known"),
        ({"search": rates(0.1, -1)}, "optimizer.rate"),
        ({"search": rates(*range(1, 300))}, "299 points; the limit is 256"),
        ({"search": {"train": {"steps": [5, 6]}}, "train": {"steps": 7}}, "both set and searched"),
    ],
)
def test_a_bad_search_is_refused_by_name(own, message):
    with pytest.raises(LabError, match=message):
        entry(**own)


def test_sides_of_unlike_size_budget_or_tokenizer_are_marked():
    other = tiny.dataset(tiny.TEXT[:9000] + "é", valid=tiny.TEXT[9000:11_000])
    write_seeds(seeds_of(), Path("a"))
    write_seeds(seeds_of(other, net={"width": 32}, train={"steps": 50}), Path("b"))
    Path("text").write_text(tiny.TEXT[:2000])
    found = api.compare("a", "b", "text")
    ratios = [float(f"{b / a:.2g}") for a, b in (found["parameters"], found["flops"])]
    notes = "\n".join(found["caveats"])
    assert "has {:g} times the parameters and {:g} times the FLOPs".format(*ratios) in notes
    assert "2.5 times the steps (50 for 20)" in notes and "tokenizer of `b` is not" in notes
