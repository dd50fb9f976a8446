"""Each run is cached on its own, by all that determines it."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import tiny

from lmlab.lab.runs.cache import RunCache, run_key
from lmlab.training.entries import entry_of
from lmlab.training.run import Run
from lmlab.training.search import train_entry
from lmlab.training.train import train

DATA = tiny.dataset(tiny.TEXT[:9000])
RUN = Run(tiny.config(steps=3), DATA, tiny.RUNTIME)


@pytest.fixture
def trained():
    return []


@pytest.fixture
def through(trained):
    def counted(run):
        trained.append(run.label)
        return train(run)

    return lambda run: RunCache().through(counted, run)


def test_one_more_seed_or_point_is_one_more_run(through, trained):
    def new_runs(seeds, norms):
        recipe = {"tokenizer": "char", "net": tiny.BASE, "train": {"steps": 3, "batch": 2}}
        own = {"seeds": seeds, "search": {"net": {"norm": norms}}}
        trained.clear()
        results = train_entry(entry_of(recipe, own, ""), RUN, partial(map, through))
        assert len(results) == seeds
        return trained

    assert len(new_runs(3, ["layer", "rms"])) == 5
    assert new_runs(4, ["layer", "rms"]) == ["seed 3"]
    assert new_runs(4, ["rms", "layer"]) == []


def test_the_key_has_all_that_a_run_depends_on_and_no_more():
    others = [
        RUN.with_train(seed=1),
        RUN.with_train(threads=2),
        replace(RUN, data=replace(DATA, train=DATA.train[:-1])),
        replace(RUN, runtime=tiny.RUNTIME.model_copy(update={"precision": "bf16"})),
        replace(RUN, idea=tiny.with_idea("def edit(net): pass").idea),
        replace(RUN, idea=tiny.with_idea("def edit(net): None").idea),
    ]
    keys = {*map(run_key, [RUN, *others]), run_key(RUN, {"processor": "another"})}
    assert len(keys) == len(others) + 2
    assert run_key(replace(RUN, label="seed 0")) == run_key(RUN)


def test_a_torn_file_is_trained_again(through, trained):
    first = through(RUN)
    file = RunCache().folder / run_key(RUN)
    file.write_bytes(file.read_bytes()[:-9])
    assert through(RUN).model.weights_sha256() == first.model.weights_sha256()
    assert through(RUN).model.config == first.model.config and len(trained) == 2


def test_the_least_recently_used_go_first(through, trained, monkeypatch):
    runs = [replace(RUN.with_train(seed=seed), label=f"{seed}") for seed in range(3)]
    through(runs[0])
    size = (RunCache().folder / run_key(runs[0])).stat().st_size
    monkeypatch.setenv("LMLAB_CACHE_GB", str(2.5 * size / 1e9))
    for index in (1, 0, 2, 0, 1):
        through(runs[index])
    assert trained == ["0", "1", "2", "1"]


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("rate.txt", "from pathlib import Path\nrate = float(Path('rate.txt').read_text()[7:])"),
        ("far/away.py", "import sys\nsys.path.append('far')\nfrom away import rate"),
    ],
)
def test_a_file_that_an_idea_finds_for_itself_counts_too(through, trained, file, code, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    Path("far").mkdir()
    Path(file).write_text("rate = 1.0")
    run = tiny.with_idea(f"{code}\ndef schedule(progress): return rate")
    through(run), through(run)
    assert len(trained) == 1
    Path(file).write_text("rate = 0.25")
    through(run)
    assert len(trained) == 2


def test_a_divergence_is_kept_and_a_crash_is_not(through, trained):
    wild, crash = (
        tiny.with_idea("def schedule(p): return 1e30"),
        tiny.with_idea("def edit(net): 1/0"),
    )
    assert [through(run).verdict for run in (wild, wild, crash, crash)] == ["failed"] * 4
    assert len(trained) == 3
