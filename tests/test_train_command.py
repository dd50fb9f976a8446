"""`lmlab train` and fine-tuning, with no lab."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.lab.overrides import parse_changes, repeating
from lmlab.nets.device import threads
from lmlab.nets.network import Network
from lmlab.training.loop import Loop

FIRST, SECOND = tiny.TEXT[:20_000], tiny.TEXT[20_000:40_000].upper()
SMALL = {
    "tokenizer": {"kind": "bpe", "vocab_size": 280},
    "net": {"layers": 1, "width": 16, "context": 16},
    "runtime": {"precision": "fp32"},
}


def train(text, out, **options):
    (file := Path(out).with_suffix(".txt")).write_bytes(text.encode())
    return api.train(file, out, **options)


def files(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "parent"
    train(FIRST, folder, recipe="modern", train={"steps": 40}, **SMALL)
    return folder


def test_the_loss_is_that_of_the_last_tenth_and_nothing_else_is_left():
    model = train(FIRST, "out", recipe="kn6", order=3)
    assert model.valid == api.load("out").score_text(FIRST[18_000:])
    assert model.config["params"]["order"] == 3
    assert f"{model.valid.bpc:.4f}" in model.describe()
    assert sorted(map(str, Path().iterdir())) == ["out", "out.txt"]


def test_every_recipe_is_scored_on_the_same_characters(monkeypatch):
    monkeypatch.setattr("lmlab.lab.trained.MAX_VALIDATED", 500)
    brief = {"steps": 2, "evaluated_tokens": 64}
    network = train(FIRST, "network", recipe="modern", train=brief, **SMALL)
    for model in (network, train(FIRST, "counts", recipe="kn6")):
        assert model.valid == model.score_text(FIRST[18_000:18_500])


def test_fine_tuning_starts_from_the_parent_and_learns_the_new_text(parent):
    child, start = train(SECOND, "child", init_from=parent), api.load(parent)
    assert child.before == start.score_text(SECOND[18_000:])
    assert child.valid.bpc < child.before.bpc - 0.5
    assert child.saved.tokenizer == start.saved.tokenizer
    assert child.config["size"]["tokens"] > start.config["size"]["tokens"]
    grandchild = train(FIRST, "grandchild", init_from="child", train={"steps": 2})
    rates = [
        each.config["params"]["train"]["optimizer"]["rate"] for each in (start, child, grandchild)
    ]
    assert rates[0] > rates[1] == rates[2]


def test_counts_of_the_same_text_are_not_counted_twice():
    options = {"tokenizer": SMALL["tokenizer"], "net": {"width": 16}}
    parent = train(FIRST, "parent", train={"steps": 20, "threads": 1}, **options)
    child = train(FIRST, "child", init_from="parent", train={"steps": 20})
    # A model that could look the text up would need next to nothing for it.
    assert min(child.record["last_bits"], child.record["kept"]["held_out_bits"]) > 1
    counted = [model.raw.net.counts.text.tolist() for model in (parent, child)]
    assert counted[0] == counted[1]

    grandchild = train(SECOND, "grandchild", init_from="child", train={"steps": 2})
    text = grandchild.decode(grandchild.raw.net.counts.text.tolist())
    assert FIRST[1000:1200] in text and text.endswith(SECOND[:18_000])


@pytest.mark.parametrize(("kind", "primer"), [("char", "\n"), ("bpe1024", "\0")])
def test_a_model_of_one_text_goes_on_to_documents(kind, primer):
    train(FIRST, "parent", recipe="modern", train={"steps": 2}, **SMALL | {"tokenizer": kind})
    documents = "<|endoftext|>".join(FIRST[at : at + 500] for at in range(0, 18_000, 500))
    child = train(documents, "child", init_from="parent")
    assert child.decode([child.raw.primer]) == primer


def test_a_run_that_only_does_harm_gives_back_the_parent(parent):
    harmful = {"steps": 8, "optimizer": {"rate": 30.0, "head_rate": 30.0}}
    child = train(FIRST, "child", init_from=parent, train=harmful)
    assert child.record["kept_step"] == 0 and child.valid == child.before
    for name, array in api.load(parent).saved.arrays.items():
        np.testing.assert_array_equal(child.saved.arrays[name], array)


def test_the_step_is_not_chosen_on_the_validation_text(parent):
    def weights(out, valid):
        Path(f"{out}-valid.txt").write_bytes(valid.encode())
        given = {"valid": f"{out}-valid.txt"}
        train(SECOND, out, init_from=parent, train={"steps": 8}, corpus=given)
        return files(out)["model.safetensors"]

    assert weights("a", tiny.TEXT[50_000:52_000]) == weights("b", tiny.TEXT[50_000:52_000].upper())


def test_minutes_become_steps_that_repeat_the_run(monkeypatch):
    now, call = [0.0], Loop.update

    def slow_step(*arguments):
        now[0] += 0.5
        return call(*arguments)

    monkeypatch.setattr(Loop, "update", slow_step)
    for clock in ("time.monotonic", "time.perf_counter"):
        monkeypatch.setattr(clock, lambda: now[0])
    options = SMALL | {"recipe": "modern", "train": {"evaluated_tokens": 64, "min_steps": 9999}}
    options["train"] |= {"decay_taper": 0.5, "optimizer": {"weight_decay": 0.1}}
    timed = train(FIRST, "timed", minutes=1, **options)
    assert timed.config["params"]["train"]["batch"] == 1
    assert 57 <= now[0] <= 60
    flags = repeating(timed.config["params"]["train"]).split()[1::2]
    train(FIRST, "again", **parse_changes(flags, **options))
    assert files("again") == files("timed")
    options["train"]["hold_out"] = timed.config["params"]["train"]["hold_out"]
    decays = [m.config["effective"]["weight_decay"] for m in (timed, train(FIRST, "u", **options))]
    assert decays[0] == decays[1] != 0.1
    with pytest.raises(LabError, match="too short"):
        train(FIRST, "hurried", minutes=0.02, **options)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"recipe": "fsat"}, "recipe fsat is neither"),
        ({"net": {"widht": 8}}, "net.widht is not a known setting"),
        ({"tokenizer": "bpe7"}, "tokenizers.bpe7"),
        ({"minutes": -1}, "minutes"),
        ({"minutes": 1, "train": {"steps": 5}}, "minutes excludes"),
        ({"recipe": "kn6", "minutes": 1}, "takes no minutes"),
        ({"init_from": "nowhere"}, "nowhere is neither"),
        ({"init_from": "counts"}, "counts is not a network"),
        ({"init_from": "net", "net": {"width": 8}}, "net.width comes from the parent"),
        ({"init_from": "net", "train": 3}, "train: Input should be"),
        ({"init_from": "net", "recipe": "kn6"}, "recipe must be one of"),
        ({"init_from": "net"}, "the tokenizer lacks"),
        ({"train": {"processes": 2, "batch": 2}}, "need a lab"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(options, fault):
    tiny.saved_network().write(Path("net"))
    tiny.saved_ngram(tiny.dataset("abc")).write(Path("counts"))
    with pytest.raises(LabError, match=fault):
        train(FIRST, "out", **options)
    assert not Path("out").exists()


def test_an_existing_folder_is_left_alone():
    Path("out").mkdir()
    Path("out/mine").write_text("mine")
    with pytest.raises(LabError, match="already exists"):
        train(FIRST, "out")
    assert files("out") == {"mine": b"mine"}


def test_changes_from_the_command_line():
    changes = parse_changes(["train.optimizer.rate=1e-3", "net.mixers=[full]", "train.clip=null"])
    assert changes == {
        "train": {"optimizer": {"rate": 0.001}, "clip": None},
        "net": {"mixers": ["full"]},
    }
    for bad in ("steps", "=1", "net={", "out=x"):
        with pytest.raises(LabError):
            parse_changes([bad])


@pytest.mark.parametrize(("callers", "used"), [(1, 1), (3, 2)])
def test_the_callers_thread_count_is_a_cap_and_is_left_as_it_was(monkeypatch, callers, used):
    seen, forward = set(), Network.forward

    def spy(*arguments, **options):
        seen.add(torch.get_num_threads())
        return forward(*arguments, **options)

    monkeypatch.setattr(Network, "forward", spy)
    with threads(callers):
        model = train(FIRST, "out", train={"steps": 2})
        assert max(seen) == model.config["effective"]["threads"] == used
        seen.clear()
        api.load("out").score_text(FIRST[:5000])
        assert max(seen) == used and torch.get_num_threads() == callers


def test_the_environment_caps_the_threads_too():
    Path("book.txt").write_text(FIRST)
    command = [sys.executable, "-m", "lmlab.cli", "train", "book.txt", "--out", "out"]
    done = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True)
    assert api.load("out").config["effective"]["threads"] == 1 and b"Warning" not in done.stderr


def test_a_word_model_counts_its_unknown_words_and_scores_the_test_text():
    Path("test.txt").write_text(tiny.TEXT[50_000:53_000])
    words = {"kind": "word", "vocab_size": 50}
    model = train(FIRST, "out", recipe="kn6", tokenizer=words, corpus={"test": "test.txt"})
    assert model.test.unknown == model.encode(tiny.TEXT[50_000:53_000]).count(0) > 100
    assert f"Test: a perplexity of {model.test.perplexity:.2f}" in model.describe()
    assert f"{model.valid.unknown} of {model.valid.tokens} words are unknown" in model.describe()


def test_a_folder_that_holds_the_text_says_so():
    assert "holds the training text" in train(FIRST, "out", train={"steps": 2}).describe()


def during_training(monkeypatch, step, action):
    update = Loop.update

    def updating(loop, *arguments):
        if loop.step == step:
            action()
        return update(loop, *arguments)

    monkeypatch.setattr(Loop, "update", updating)


BRIEF = SMALL | {"recipe": "modern", "train": {"steps": 12, "passes": None}}


@pytest.mark.parametrize(("arrival", "kept_in"), [(".DS_Store", "."), ("config.json", "model-2")])
def test_the_working_folder_keeps_its_mode_the_model_and_what_lands_in_it(
    monkeypatch, arrival, kept_in
):
    (book := Path("book.txt").resolve()).write_text(FIRST)
    Path("private").mkdir(mode=0o700)
    monkeypatch.chdir("private")
    during_training(monkeypatch, 3, lambda: Path(arrival).write_text("mine"))
    model = api.train(book, ".", **BRIEF)
    assert model.folder == Path(kept_in) and f"is in {kept_in}." in model.describe()
    assert api.load(kept_in).score_text(FIRST[18_000:]) == model.valid
    assert Path(arrival).read_text() == "mine" and Path().stat().st_mode & 0o777 == 0o700


def test_an_export_keeps_the_mode_of_an_empty_folder(parent):
    Path("private").mkdir(mode=0o700)
    api.load(parent).export("private")
    assert Path("private/config.json").exists() and Path("private").stat().st_mode & 0o777 == 0o700


def interrupt():
    raise KeyboardInterrupt


def test_the_same_call_resumes_and_another_one_is_refused(monkeypatch, capsys):
    monkeypatch.setenv("LMLAB_CHECKPOINT_SECONDS", "0")
    train(FIRST, "unbroken", **BRIEF)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        during_training(patch, 9, interrupt)
        train(FIRST, "out", **BRIEF)
    with pytest.raises(LabError, match="unfinished run"):
        train(SECOND, "out", **BRIEF)
    with pytest.raises(LabError, match="resumes it"):
        api.load("out")
    train(FIRST, "out", **BRIEF)
    assert "resuming after step" in capsys.readouterr().err and files("out") == files("unbroken")


def test_a_resumed_run_keeps_the_steps_that_its_minutes_gave(monkeypatch):
    monkeypatch.setenv("LMLAB_CHECKPOINT_SECONDS", "0")
    steps = iter([12, 99])
    monkeypatch.setattr("lmlab.lab.train.steps_in_time", lambda *_: next(steps))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        during_training(patch, 9, interrupt)
        train(FIRST, "out", recipe="modern", minutes=1, **SMALL)
    assert train(FIRST, "out", recipe="modern", minutes=1, **SMALL).record["steps"] == 12


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_copy_of_the_text(name):
    Path("book.txt").write_text(FIRST)
    Path("tmp").mkdir()
    script = f"""if True:
        import signal, lmlab.cli, lmlab.lab.train
        signal.signal(signal.{name}, signal.SIG_DFL)
        lmlab.lab.train._dataset = lambda *_: signal.raise_signal(signal.{name})
        lmlab.cli.main()"""
    command = [sys.executable, "-c", script, "train", "book.txt", "--out", "out", "--recipe", "kn6"]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": "tmp"}, capture_output=True)
    assert done.returncode == 130 and not files("tmp") and not Path("out").exists()


def test_what_is_read_and_what_is_left_out_is_said_first(capsys):
    train(FIRST, "out", recipe="kn6", max_tokens=5000)
    said = capsys.readouterr().err
    assert "out.txt" in said and "Characters: 20,000" in said
    assert "last 5,000 of the 18,001 training tokens" in said


def test_drawing_from_a_text_too_long_to_count_is_said(capsys):
    train(FIRST, "out", tokenizer="char", net={"counts": {"max_tokens": 5000}}, train={"steps": 2})
    assert "Of 18,001 training tokens, 5,000 are used" in capsys.readouterr().err
