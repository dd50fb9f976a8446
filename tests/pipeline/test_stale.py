"""Nothing stale passes, nothing harmless is stale, and a lab serves its own source."""

import json
import os
import re
import shutil
import subprocess

import dvc.config
import labs
import pytest

from lmlab.lab.scaffold import create

pytestmark = pytest.mark.xdist_group("counted")
# As if the user saved a file between the stage's last line and DVC's hashing.
LATE_EDIT = """
import atexit, os
atexit.register(os.system, os.environ.get("LATE_EDIT", "true"))
"""


def test_a_report_on_an_earlier_text_is_stale_in_a_clone(counted, tmp_path):
    labs.run(tmp_path, "git clone --quiet counted before && cd before && lmlab status")
    labs.append(next((counted / "text").glob("*.txt")))
    labs.run(counted, "lmlab repro score@kn6 && git commit -qam Text && git clone -q . ../after")
    assert labs.stale(tmp_path / "after") == {"results"}


@pytest.mark.parametrize(
    ("stage", "edit"),
    [
        ("count@kn6", "sed -i.bak 's/order: 6/order: 2/' params.yaml"),
        ("count@kn6", "echo 'discounts = lambda *_: ([0.1] * 3, 0)' | tee -a src/*/ngram/smo*.py"),
        ("corpus", "cp LICENSE text/more.txt"),
    ],
)
def test_an_edit_just_after_a_stage_is_found_and_the_stage_runs_again(counted, stage, edit):
    before = labs.contents(counted, "data/scores")
    labs.append(counted / "stages/__init__.py", LATE_EDIT)
    labs.run(counted, f"dvc repro --force --single-item {stage}", LATE_EDIT=edit)
    assert "up to date" in labs.run(counted, f"dvc status {stage}")  # DVC was fooled
    assert stage in labs.stale(counted)
    assert f"{stage} is stale" in labs.run(counted, "lmlab sample kn6", fails=True)
    labs.run(counted, "lmlab check --partial", fails=True)
    labs.run(
        counted, "dvc repro || true; git add --all; git commit -qm Raced; git clone -q . ../clone"
    )
    assert "results" in labs.stale(counted.with_name("clone"))

    assert f"finished {stage}" in labs.run(counted, "lmlab repro score@kn6")
    after = labs.contents(counted, "data")
    assert labs.contents(counted, "data/scores") != before
    labs.run(counted, "rm -r data dvc.lock && dvc repro entries score@kn6")  # from the run cache
    assert labs.contents(counted, "data") == after


def test_a_name_is_refused_once_its_params_change_and_the_folder_still_opens(counted):
    score = labs.run(counted, "lmlab score kn6 data/splits/valid.txt")
    labs.set_params(counted, ngrams={"kn6": {"order": 2}})
    for command in (
        "score kn6 data/splits/valid.txt",
        "compare kn6@HEAD kn6",
        "compare kn6 kn6 --text data/splits/valid.txt",
        "export kn6 out.arpa",
    ):
        assert "run `lmlab repro kn6`" in labs.run(counted, f"lmlab {command}", fails=True)
    assert labs.run(counted, "lmlab score data/models/kn6 data/splits/valid.txt") == score


def test_a_new_pin_is_stale_and_only_a_pin_that_matters_reruns_a_model(counted):
    def pin(library):
        pins = (counted / "constraints.txt").read_text()
        (counted / "constraints.txt").write_text(re.sub(f"\n{library}==", r"\g<0>1", pins))
        assert labs.stale(counted) == {"pins"}
        return re.findall(r"finished (\S+)", labs.run(counted, "lmlab repro count@kn6"))

    assert pin("ruff") == ["pins"]
    assert pin("torch") == ["pins", "tokenize@char", "count@kn6"]
    record = json.loads((counted / "data/scores/kn6/record.json").read_text())
    assert record["device"] == "cpu" and "numpy" in record["libraries"]


def test_what_editors_leave_changes_nothing(counted):
    litter = [".DS_Store", ".files.py.swp", "files.py~", "#files.py#", "Thumbs.db"]
    for name in [*litter, ".ipynb_checkpoints/files-checkpoint.py"]:
        (path := counted / "src/lmlab/core" / name).parent.mkdir(exist_ok=True)
        path.write_text("litter")
    (counted / "src/lmlab/core/.#files.py").symlink_to("someone@somewhere")
    for folder in ("data", "data/models/kn6", "reports/figures", "text"):
        (counted / folder / ".DS_Store").write_text("litter")
    labs.run(counted, "lmlab status && dvc status --quiet && python -m stages.count kn6")


def test_cleaning_keeps_what_the_cache_has_no_copy_of(counted):
    params = labs.read_yaml(counted / "params.yaml")
    labs.write_params(counted, params | {"ngrams": {"x": params["ngrams"]["kn6"]}, "models": ["x"]})
    labs.append(counted / "data/models/kn6/notes.txt")
    labs.append(counted / "data/scores/kn6/summary.json")
    assert "left behind: data/models/kn6" in labs.run(counted, "lmlab status --clean", fails=True)
    kept = labs.contents(counted, "data/models", "data/scores", "reports/scores")
    assert set(kept) == {"data/models/kn6/notes.txt", "data/scores/kn6/summary.json"}
    output = labs.run(counted, "rm data/*/kn6/* && lmlab status --clean", fails=True)
    assert "left behind" not in output


def test_a_run_deletes_no_file_that_was_added_to_an_output(counted):
    labs.append(notes := counted / "data/models/kn6/notes.txt")
    assert "notes.txt would be deleted" in labs.run(counted, "lmlab repro", fails=True)
    assert notes.exists()


def test_an_experiment_that_changes_nothing_else_does_not_pass_over_a_new_text(counted):
    labs.append(counted / "text/new.txt")
    assert "without text/new.txt" in labs.run(counted, "dvc exp run --temp", fails=True)


def test_neither_a_checkout_nor_a_run_deletes_a_text_among_the_raw_data(counted):
    labs.append(book := counted / "data/raw/book.txt")
    for command in ("dvc checkout < /dev/null", "dvc repro", "lmlab repro"):
        labs.run(counted, command, fails=True)
        assert book.exists()


def test_a_dep_that_is_added_is_locked_as_dvc_would_lock_it(counted):
    stages = counted / "dvc.yaml"
    stages.write_text(stages.read_text().replace("stages/pins.py", "stages/pins.py, LICENSE"))
    labs.run(counted, "lmlab repro pins")
    ours = (counted / "dvc.lock").read_bytes()
    labs.run(counted, "git checkout dvc.lock && dvc repro pins")
    assert b"LICENSE" in ours and ours == (counted / "dvc.lock").read_bytes()


def test_a_frozen_stage_keeps_its_output(counted):
    labs.set_params(counted, split={"train_share": 0.8})
    output = labs.run(counted, "dvc freeze split && lmlab repro && lmlab status")
    assert "finished results" in output and "finished split" not in output


@pytest.mark.parametrize("flag", ["", "--partial"])
def test_a_check_of_nothing_fails(counted, flag):
    claim = {"name": "n", "source": "s", "metric": "models.kn6.bpc", "max": 9, "corpus": "other"}
    (counted / "claims.yaml").write_text(json.dumps({"corpora": {"other": "a"}, "claims": [claim]}))
    assert "nothing was checked" in labs.run(counted, f"lmlab check {flag}", fails=True)


def test_a_lab_serves_its_own_source_and_a_model_folder_runs_none(counted, tmp_path):
    labs.append(counted / "src/lmlab/sampling/filters.py", "\nprint('the lab speaks')\n")
    sample = "lmlab sample --max-tokens 1"
    assert "the lab speaks" in labs.run(counted, f"{sample} kn6")
    assert "the lab speaks" not in labs.run(tmp_path, f"{sample} counted/data/models/kn6")
    shutil.copytree(counted / "data/models/kn6", counted, dirs_exist_ok=True)
    assert "the lab speaks" not in labs.run(counted, f"{sample} .")


def test_the_first_command_that_init_suggests_needs_no_python_on_the_path(counted, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for tool in ("lmlab", "git", "bash", "rm"):
        (tools / tool).symlink_to(shutil.which(tool, path=labs.ENV["PATH"]))
    assert "`lmlab repro fast`" in labs.run(tmp_path, "lmlab init new", PATH=os.fspath(tools))
    output = labs.run(counted, "rm -r data .dvc/cache; lmlab repro count@kn6", PATH=str(tools))
    assert "finished count@kn6" in output


def test_init_switches_analytics_off_before_dvc_first_runs(tmp_path, monkeypatch):
    real, settings = subprocess.run, []

    def watched(command, cwd=None, **options):
        if "dvc" in command:
            settings.append(dvc.config.Config(os.fspath(cwd / ".dvc"))["core"]["analytics"])
        return real(command, cwd=cwd, **options)

    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")  # so that even a failure sends nothing
    monkeypatch.setattr(subprocess, "run", watched)
    monkeypatch.setattr(create, "MAX_IN_GIT", 0)  # so that DVC has to add the text
    create.init(tmp_path / "new", profile="demo")
    assert settings == [False]


def test_a_labs_workflow_gates_its_claims_and_shows_what_changed(counted, tmp_path):
    def workflow(fails):
        labs.run(counted, "git commit -qam Edit; rm -rf ../clone; git clone -q . ../clone")
        clone, variables = tmp_path / "clone", {"GITHUB_STEP_SUMMARY": "summary", "BASE": "HEAD~"}
        labs.lend_environment(clone)
        steps = labs.read_yaml(clone / ".github/workflows/claims.yml")["jobs"]["verify"]["steps"]
        gate, diff = (step["run"] for step in steps if "run" in step)
        output = labs.run(clone, gate, fails=fails)
        return output + labs.run(clone, f"{diff}; cat summary", **variables)

    labs.set_params(counted, ngrams={"kn6": {"order": 1}})
    assert "stale: count@kn6" in workflow(fails=True)
    labs.run(counted, "git reset --quiet HEAD~ && lmlab repro")
    output = workflow(fails=True)
    assert "FAILS Counting helps" in output and "ngrams.kn6.order" in output and "kn6.bpc" in output
    labs.run(counted, "git checkout HEAD~ params.yaml && lmlab repro")
    assert "1 hold" in workflow(fails=False)


def test_each_command_of_a_stage_has_its_own_shell(counted):
    stage = "  mine:\n    cmd: [%s, 'rm -f x; echo done > two.txt']\n    outs: [one.txt]\n"
    stages = (counted / "dvc.yaml").read_text()
    (counted / "dvc.yaml").write_text(stages + stage % "'echo a > one.txt; no_such_cmd'")
    assert "mine failed" in labs.run(counted, "lmlab repro mine", fails=True)
    assert "mine:" not in (counted / "dvc.lock").read_text() and not list(counted.glob("two.txt"))
    (counted / "dvc.yaml").write_text(stages + stage % "'echo a > one.txt; cd text'")
    labs.run(counted, "lmlab repro mine && cat two.txt")


def test_the_callers_thread_count_limits_the_jobs(counted):
    labs.set_params(counted, ngrams=dict.fromkeys("ab", labs.DEFAULT["ngrams"]["unigram"]))
    output = labs.run(counted, "lmlab repro count@a count@b", OMP_NUM_THREADS="1")
    assert re.findall(r"(started|finished) +count", output) == ["started", "finished"] * 2


def test_a_model_is_named_once_and_a_typo_loses_no_name(counted):
    params = labs.read_yaml(counted / "params.yaml")
    entry = params.pop("ngrams")["kn6"]
    labs.write_params(counted, params | {"ngarms": {"kn6": entry}})
    assert "ngarms is not one of" in labs.run(counted, "lmlab repro", fails=True)
    assert labs.read_yaml(counted / "params.yaml")["models"] == ["kn6"]
    labs.write_params(counted, params | {"ngrams": {"other": entry}})
    assert "`lmlab repro`" in labs.run(counted, "dvc repro", fails=True)
    assert "`other` has" in labs.run(counted, "lmlab repro other")
    assert labs.read_yaml(counted / "params.yaml")["models"] == ["other"]


def test_an_older_python_gets_one_line(counted):
    older = "import sys; sys.version_info = 3, 14; import stages"
    output = labs.run(counted, f"python -c '{older}'", fails=True)
    assert output.startswith("error: lmlab needs Python 3.15") and output.count("\n") == 1


def test_an_edit_of_the_source_is_named_by_compare_and_by_python(counted):
    edit = "\ndef discounts(counts, modified):\n    return [0.01] * 3, False\n"
    labs.append(counted / "src/lmlab/ngram/smoothing.py", edit)
    output = labs.run(counted, "lmlab repro score@kn6 && lmlab compare kn6@HEAD kn6")
    assert "different code, in `src/lmlab/ngram/smoothing.py`" in output

    model = counted / "src/lmlab/ngram/model.py"
    model.write_text(model.read_text().replace("+ self.own[entry]", "+ self.own[entry] / 2"))
    script = "from lmlab import api; api.load('data/models/kn6')"
    labs.run(counted, f'lmlab repro count@kn6 && PYTHONPATH=src python -c "{script}"')
    output = labs.run(counted, f'python -c "{script}" 2>&1 | tail -1')
    assert "does not give that model" in output and "PYTHONPATH=src" in output
