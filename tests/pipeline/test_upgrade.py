"""Labs and models that release 0.1.0 made."""

import json
import os
import subprocess
import sys

import labs
import pytest
import tiny

from lmlab import api

pytestmark = pytest.mark.xdist_group("release")
RELEASE = "2cbf59f"
SCORE = "lmlab score kn6 text/book.txt --json"
WRITE_MODELS = """
import json, pathlib, tiny
from lmlab import api
scores = {}
for name, stored in tiny.every_model().items():
    stored.write(pathlib.Path(name))
    scores[name] = api.load(name).score_text(tiny.random_text(100, seed=1)).bpc
print(json.dumps(scores))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its source, from git."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=tiny.ROOT, capture_output=True)
    if archive.returncode and not os.environ.get("CI"):
        pytest.skip("this checkout lacks the history that has release 0.1.0")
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


def test_models_of_format_1_keep_their_scores(release, tmp_path):
    env = labs.ENV | {"PYTHONPATH": os.pathsep.join([f"{release}/src", f"{release}/tests"])}
    scores = json.loads(subprocess.check_output([sys.executable, "-c", WRITE_MODELS], env=env))
    assert {"lstm", "window", "mla", "moe-full", "fast", "kn", "nested"} <= set(scores)
    for name, bpc in scores.items():
        assert json.loads((tmp_path / name / "config.json").read_text())["format"] == 1
        now = api.load(name).score_text(tiny.random_text(100, seed=1)).bpc
        assert now == pytest.approx(bpc, abs=1e-5), name


def test_an_upgrade_keeps_the_users_edits_and_the_scores(old, tmp_path):
    labs.append(old / "src/lmlab/ngram/counts.py", "\n# my note\n")
    labs.append(old / "src/lmlab/ngram/mine.py")
    (old / "params.yaml").write_text("# my remark\n" + (old / "params.yaml").read_text())
    assert "commit your changes" in labs.run(old, "lmlab upgrade", fails=True)
    labs.run(old, "lmlab repro -j 1 score@kn6 && git add --all && git commit -qm Mine")
    score = json.loads(labs.run(old, SCORE))["bpc"]  # by the lab's own release
    assert "--recipe" in labs.run(old, "lmlab train --help")  # which that release lacks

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
    labs.run(old, "lmlab repro kn6")  # which validates all of the params
    assert json.loads(labs.run(old, SCORE))["bpc"] == pytest.approx(score, abs=1e-6)

    head = labs.run(old, "git rev-parse HEAD")
    labs.run(old, "git stash --quiet && lmlab upgrade")
    assert labs.run(old, "git rev-parse HEAD") == head


def test_a_conflict_is_named_and_can_be_undone(old):
    labs.run(
        old, "sed -i.bak 's/^version = .*/version = \"7\"/' pyproject.toml; git commit -qam Mine"
    )
    before = labs.contents(old, "src", "stages"), (old / "params.yaml").read_text()
    assert "meet in pyproject.toml" in labs.run(old, "lmlab upgrade", fails=True)
    labs.run(old, "git merge --abort")
    assert (labs.contents(old, "src", "stages"), (old / "params.yaml").read_text()) == before


def test_a_text_that_dvc_holds_stays_out_of_git(old):
    labs.append(old / ".gitignore", "/text\n")  # as `lmlab init` leaves it for a large text
    labs.run(old, "git commit --quiet --all --amend --no-edit && lmlab upgrade")
    labs.run(old, "git check-ignore text/new.txt && git check-ignore .DS_Store")


def test_without_the_first_commit_nothing_is_guessed(old):
    labs.run(old, "git commit --quiet --amend --message Squashed")
    assert "lacks the commit" in labs.run(old, "lmlab upgrade", fails=True)
    assert "own lmlab" in labs.run(tiny.ROOT, "lmlab upgrade", fails=True, PYTHONPATH="src")
