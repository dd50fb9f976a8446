"""From an entry in params.yaml to a verdict, in a real lab."""

import json
import re

import labs
import pytest

pytestmark = pytest.mark.xdist_group("comparisons")
SEARCHED = {"seeds": 2, "search": {"train": {"optimizer": {"rate": [0.01, 0.03]}}}}


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    folder = labs.create(
        tmp_path_factory.mktemp("labs") / "lab",
        ["kn6", "dense", "moe"],
        recipes={"modern": SEARCHED},
        comparisons={"counts": ["dense", "kn6"]},
    )
    output = labs.run(folder, "lmlab repro counts && git add --all && git commit -qm Results")
    return folder, output


@pytest.fixture
def lab(answered, tmp_path):
    return labs.copy(answered[0], tmp_path / "copy")


def started(output):
    return set(re.findall(r"started +(\S+)", output)) - {"validate", "entries"}


def test_a_comparison_runs_only_its_sides_and_ends_with_its_answer(answered):
    lab, output = answered
    assert {"train@dense", "score@kn6"} <= started(output)
    assert not started(output) & {"train@moe", "results"}
    assert "Against `dense`, `kn6` is better" in output
    same = json.loads(labs.run(lab, "lmlab compare dense kn6 --json"))
    assert "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**same) in output
    assert [len(seeds) for seeds in same["seeds"]] == [2, 1]
    starts = {file.name: file.read_bytes()[:4] for file in (lab / "build/comparisons").iterdir()}
    assert starts == {"counts.pdf": b"%PDF", "counts.svg": b"<?xm", "counts.png": b"\x89PNG"}


def test_a_new_side_trains_only_itself_and_the_first_listed_is_the_baseline(lab):
    labs.set_params(lab, comparisons={"counts": ["kn6", "moe", "dense"]})
    output = labs.run(lab, "lmlab repro counts")
    assert started(output) == {"train@moe", "score@moe"}
    assert "Against `kn6`, `moe` and `dense` are worse" in output


def test_one_score_is_enough_for_dvc_to_show_and_compare_sees_every_setting(lab):
    labs.set_params(lab, split={"max_valid": 1_000_000}, ngrams={"kn6": {"order": 2}})
    labs.run(lab, "dvc repro score@kn6")
    assert re.search(r"scores/kn6.json +bpc +[\d.]+ +[\d.]+", labs.run(lab, "dvc metrics diff"))
    output = labs.run(lab, "lmlab compare kn6@HEAD kn6")
    assert "order: 6 -> 2" in output and "split.max_valid: 2000000 -> 1000000" in output


def test_a_revision_that_was_never_fetched_gets_the_hint(lab, tmp_path):
    labs.run(tmp_path, "git clone --quiet copy clone")
    assert "dvc fetch" in labs.run(
        tmp_path / "clone", "lmlab compare kn6@HEAD kn6@HEAD", fails=True
    )
