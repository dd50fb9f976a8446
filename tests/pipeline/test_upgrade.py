"""Labs and models that earlier releases made."""

import json
import os
import re
import subprocess
import sys

import labs
import numpy as np
import pytest
import tiny
import torch

from lmlab import api
from lmlab.export.adapter import LmlabForCausalLM

pytestmark = pytest.mark.xdist_group("release")
RELEASES = {1: "2cbf59f", 2: "51dfb7a"}  # by the format of their model folders
SCORE = "lmlab score kn6 text/book.txt --json"
WRITE_MODELS = """
import json, pathlib, tiny
from lmlab import api
scores = {}
for name, stored in tiny.every_model().items():
    stored.write(pathlib.Path(name))
    scores[name] = api.load(name).score_text(tiny.random_text(100, seed=1)).bpc
if "counts" in scores:
    api.load("counts").export("exported")
print(json.dumps(scores))
"""


@pytest.fixture(scope="module", params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def release(version, tmp_path_factory):
    """Its source, from git."""
    command = ["git", "archive", RELEASES[version]]
    archive = subprocess.run(command, cwd=tiny.ROOT, capture_output=True)
    if archive.returncode and not os.environ.get("CI"):
        pytest.skip("this checkout lacks the history that has the earlier releases")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="module")
def made_by_release(release):
    (release / "book.txt").write_text(tiny.TEXT[:30_000])
    labs.run(release, "python -m lmlab.cli init lab --text book.txt", PYTHONPATH="src")
    return release / "lab"


@pytest.fixture
def old(made_by_release, tmp_path):
    labs.run(tmp_path, f"git clone --quiet '{made_by_release}' old")
    labs.run(tmp_path / "old", "git config user.name A && git config user.email a@example.org")
    return tmp_path / "old"


def test_stored_models_keep_their_scores(version, release, tmp_path):
    env = labs.ENV | {"PYTHONPATH": os.pathsep.join([f"{release}/src", f"{release}/tests"])}
    scores = json.loads(subprocess.check_output([sys.executable, "-c", WRITE_MODELS], env=env))
    assert {"lstm", "window", "mla", "moe-full", "fast", "kn", "nested"} <= set(scores)
    for name, bpc in scores.items():
        assert json.loads((tmp_path / name / "config.json").read_text())["format"] == version
        now = api.load(name).score_text(tiny.random_text(100, seed=1)).bpc
        assert now == pytest.approx(bpc, abs=1e-5), name
    if version > 1:  # its exports for the adapter hold a model of its format
        exported = LmlabForCausalLM.from_pretrained("exported")
        tokens = np.arange(8)[None]
        ours = api.load("counts").raw.predict(tokens)
        np.testing.assert_allclose(exported(torch.from_numpy(tokens)).logits, ours, atol=1e-5)


def test_an_upgrade_keeps_the_users_edits_and_the_scores(old, tmp_path):
    labs.append(old / "src/lmlab/ngram/counts.py", "\n# my note\n")
    labs.append(old / "src/lmlab/ngram/mine.py")
    (old / "params.yaml").write_text("# my remark\n" + (old / "params.yaml").read_text())
    assert "commit your changes" in labs.run(old, "lmlab upgrade", fails=True)
    labs.run(old, "lmlab repro -j 1 score@kn6 && git add --all && git commit -qm Mine")
    score = json.loads(labs.run(old, SCORE))["bpc"]  # by the lab's own release
    assert "--recipe" in labs.run(old, "lmlab train --help")  # which the first release lacks

    labs.run(old, "lmlab upgrade")
    assert not labs.run(old, "git status --porcelain")
    api.init(tmp_path / "new")
    ours, theirs = (
        labs.contents(lab, "src", "stages", ".github") for lab in (old, tmp_path / "new")
    )
    differing = {name for name, _ in ours.items() ^ theirs.items() if "__pycache__" not in name}
    assert differing == {"src/lmlab/ngram/counts.py", "src/lmlab/ngram/mine.py"}
    assert (
        ours["src/lmlab/ngram/counts.py"] == theirs["src/lmlab/ngram/counts.py"] + b"\n# my note\n"
    )
    assert "# my remark" in (old / "params.yaml").read_text()
    assert "sweeps" not in labs.read_yaml(old / "params.yaml")
    assert (old / ".python-version").read_text() == "3.15\n"
    labs.run(old, "lmlab repro kn6")  # which validates all of the params
    assert json.loads(labs.run(old, SCORE))["bpc"] == pytest.approx(score, abs=1e-6)

    head = labs.run(old, "git rev-parse HEAD")
    labs.run(old, "git stash --quiet && lmlab upgrade")
    assert labs.run(old, "git rev-parse HEAD") == head


@pytest.mark.parametrize("version", [2], indirect=True)
def test_a_lab_that_followed_the_earlier_manual_on_extending_keeps_working(release, old):
    manual = (release / "docs/extending.md").read_text()
    for language, code in re.findall(r"(?s)```(diff|python|jinja)\n(.*?)```", manual):
        labs.apply(old, language, code)
    net = {"family": "bag", "width": 8, "span": 2, "logit_cap": 15}
    bag = {"recipe": "early", "tokenizer": "char", "seeds": 1, "search": None, "net": net}
    labs.set_params(old, networks={"bag": bag}, studies={"backwards": {"bag": {"tokens": 100}}})
    labs.run(old, "git add --all && git commit -qm Mine && lmlab upgrade")
    assert "finished backwards@bag" in labs.run(old, "lmlab repro backwards@bag")


@pytest.mark.parametrize("version", [1, 2], indirect=True)
def test_an_upgrade_keeps_every_seed_and_comment_and_lists_its_changes(version, old):
    seeds = {"wide": 42, "wide-b": 1337, "wide-c": 1338}
    entries = "".join(
        f"  # Why {name}\n  {name}: {{recipe: modern, tokenizer: char, train: {{seed: {seed}}},"
        f" net: {{width: 96}}}}  # on {name}\n"
        for name, seed in seeds.items()
    )
    text = (old / "params.yaml").read_text().replace("\nnetworks:\n", f"\nnetworks:\n{entries}")
    text = text.replace("\nmodels: [", "\nmodels: [wide, wide-b, wide-c, ")
    (old / "params.yaml").write_text(text)
    output = labs.run(old, "git commit -qam Mine && lmlab upgrade")
    now = (old / "params.yaml").read_text()
    assert all(comment in now for comment in re.findall(" (# .*)", text))
    networks = labs.read_yaml(old / "params.yaml")["networks"]
    wide = [entry for name, entry in networks.items() if name in seeds]
    kept = [entry["train"]["seed"] + n for entry in wide for n in range(entry.get("seeds", 1))]
    assert kept == [*seeds.values()]
    assert ("set networks.wide-b.seeds: 2" in output) == (version == 1) == (now != text)


@pytest.mark.parametrize("version", [2], indirect=True)
def test_a_conflict_is_named_and_can_be_undone(old):
    labs.run(
        old, "sed -i.bak 's/^version = .*/version = \"7\"/' pyproject.toml; git commit -qam Mine"
    )
    before = labs.contents(old, "src", "stages"), (old / "params.yaml").read_text()
    assert "meet in pyproject.toml" in labs.run(old, "lmlab upgrade", fails=True)
    labs.run(old, "git merge --abort")
    assert (labs.contents(old, "src", "stages"), (old / "params.yaml").read_text()) == before


@pytest.mark.parametrize("version", [2], indirect=True)
def test_a_text_that_dvc_holds_stays_out_of_git(old):
    labs.append(old / ".gitignore", "/text\n")  # as `lmlab init` leaves it for a large text
    labs.run(old, "git commit --quiet --all --amend --no-edit && lmlab upgrade")
    labs.run(old, "git check-ignore text/new.txt && git check-ignore .DS_Store")


@pytest.mark.parametrize("version", [2], indirect=True)
def test_without_the_first_commit_nothing_is_guessed(old):
    labs.run(old, "git commit --quiet --amend --message Squashed")
    assert "lacks the commit" in labs.run(old, "lmlab upgrade", fails=True)
    assert "own lmlab" in labs.run(tiny.ROOT, "lmlab upgrade", fails=True, PYTHONPATH="src")
