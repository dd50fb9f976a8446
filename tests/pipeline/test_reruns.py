"""What DVC reruns, and what it does not."""

import json
from pathlib import Path

import labs
import pytest

from lmlab.lab.scaffold import create

pytestmark = pytest.mark.xdist_group("finished")
LOCAL = {"validate", "entries"}  # which run once in each copy
ALWAYS = LOCAL | {"results", "report"}


def test_a_second_run_does_nothing(lab):
    assert not labs.ran(labs.run(lab, "dvc repro && lmlab status && lmlab check"))


def test_a_stage_reads_only_what_it_declares(finished):
    for name, stage in labs.read_yaml(finished / "dvc.lock")["stages"].items():
        outs = [finished / out["path"] for out in stage.get("outs", [])]
        paths = [out if out.parent.name == "records" else out / "record.json" for out in outs]
        records = [json.loads(path.read_text()) for path in paths if path.exists()]
        assert len(records) == (name not in ("validate", "entries")), name
        for record in records:
            if name == "results":  # its record takes in those of all the others
                assert {"text", "data/scores/kn6", "src/lmlab/nets/head.py"} <= {
                    *record["inputs"],
                    *record["code"],
                }
                continue
            deps = [dep["path"] for dep in stage["deps"]]
            for file in record["code"] | record["inputs"]:
                assert any(map(Path(file).is_relative_to, deps)), (name, file)
            assert record["params"] == stage.get("params", {}).get("params.yaml", {}), name


def test_a_forced_run_gives_the_same_bytes_whatever_the_thread_variable_says(lab, finished):
    command = "dvc repro --force --single-item tokenize@bpe1024 train@moe score@moe results report"
    assert "train@moe" in labs.ran(labs.run(lab, command, OMP_NUM_THREADS="4"))
    assert labs.contents(lab, "data", "reports") == labs.contents(finished, "data", "reports")


def test_one_models_param_reruns_that_model_and_what_follows(lab):
    labs.set_params(lab, networks={"dense": {"train": {"seed": 5}}})
    own = {"train@dense", "score@dense", "extension@dense"}
    assert labs.ran(labs.run(lab, "dvc repro")) == ALWAYS | own


def test_an_edit_of_a_recipe_reaches_those_that_extend_it_and_no_other(lab):
    def trained(output):
        return {stage for stage in labs.ran(output) if stage.startswith("train@")}

    short = {"short": {"extends": "modern", "train": {"steps": 10}}}
    labs.set_params(lab, recipes=short, networks={"dense": {"recipe": "short"}})
    command = "dvc repro train@dense train@fast"
    assert trained(labs.run(lab, command)) == {"train@dense"}
    labs.set_params(lab, recipes={"modern": {"train": {"seed": 3}}})
    assert "train@dense is stale" in labs.run(lab, "lmlab sample dense", fails=True)
    labs.run(lab, "lmlab sample fast --max-tokens 1")
    assert trained(labs.run(lab, command)) == {"train@dense"}


def test_the_record_of_the_code_is_the_same_whether_or_not_torch_was_needed(finished):
    counts, network = (
        json.loads((finished / f"data/scores/{name}/record.json").read_text())
        for name in ("kn6", "dense")
    )
    assert "torch" in network["libraries"].keys() - counts["libraries"].keys()
    assert counts["code"] == network["code"] and "src/lmlab/nets/lstm.py" in counts["code"]


def test_figures_counts_samplers_and_loading_retrain_no_network(lab):
    for file in ("report/plotting", "ngram/counts", "models/model", "sampling/filters"):
        labs.append(lab / f"src/lmlab/{file}.py")
    ran = labs.ran(labs.run(lab, "dvc repro"))
    assert {"report", "count@kn6", "extension@dense"} <= ran
    assert not [stage for stage in ran if stage.startswith("train@")]


def test_edited_code_text_and_reports_are_stale(lab):
    labs.append(lab / "src/lmlab/nets/transformer/mlp.py")
    labs.append(next((lab / "text").glob("*.txt")))
    (lab / "reports/README.md").unlink()
    stale = labs.stale(lab)
    assert {"corpus", "train@dense", "report"} <= stale and "count@kn6" not in stale


def test_a_bad_param_stops_everything_before_any_training(lab):
    labs.set_params(lab, recipes={"modern": {"train": {"seed": 1}}, "fast": {"net": {"widht": 8}}})
    output = labs.run(lab, "dvc repro", fails=True)
    assert "net.widht is not a known setting" in output and labs.ran(output) == {"validate"}


def test_a_removed_model_leaves_the_report_and_its_leftovers_are_named(lab):
    params = labs.read_yaml(lab / "params.yaml")
    params["models"].remove("moe")
    del params["networks"]["moe"], params["studies"]
    labs.write_params(lab, params)
    assert labs.ran(labs.run(lab, "dvc repro")) == ALWAYS
    assert "`moe`" not in (lab / "reports/README.md").read_text()
    assert "moe" not in (lab / "reports/metrics.json").read_text()
    output = labs.run(lab, "lmlab status", fails=True)
    for leftover in ("train@moe in dvc.lock", "data/models/moe", "reports/curves/moe.csv"):
        assert f"left behind: {leftover}" in output
    assert labs.run(lab, "lmlab status --clean", fails=True) == "stale: results\n"
    assert not (lab / "data/models/moe").exists()


def test_a_model_keeps_its_own_tokenizer(lab):
    before = labs.run(lab, "lmlab sample fast --max-tokens 30")
    labs.set_params(lab, tokenizers={"bpe1024": {"vocab_size": 300}})
    labs.run(lab, "dvc repro --quiet tokenize@bpe1024")
    assert labs.run(lab, "lmlab sample data/models/fast --max-tokens 30") == before
    assert "train@fast is stale" in labs.run(lab, "lmlab sample fast", fails=True)
    labs.set_params(lab, tokenizers={"bpe1024": {"vocab_size": 310}})
    assert "tokenize@bpe1024 is stale" in labs.run(lab, "lmlab size fast", fails=True)


def test_a_clone_verifies_without_data_and_pulls_every_result(lab, tmp_path):
    labs.run(lab, "dvc remote add -d store ../store && dvc push && git commit -qam Remote")
    labs.run(tmp_path, "git clone --quiet copy clone")
    clone = tmp_path / "clone"
    labs.run(clone, "lmlab status && lmlab check")
    labs.append(clone / "src/lmlab/training/loop.py")
    assert "train@dense" in labs.stale(clone)
    assert labs.ran(labs.run(clone, "git checkout src && dvc pull && dvc repro")) == LOCAL
    assert labs.contents(clone, "data") == labs.contents(lab, "data")


def test_a_queued_experiment_runs_its_own_copy_of_the_code(lab):
    smoothing = lab / "src/lmlab/ngram/smoothing.py"
    labs.append(smoothing, "\ndef discounts(counts, modified):\n    return [0.01] * 3, False\n")
    labs.run(lab, "dvc exp run --queue --name greedy score@kn6 && git checkout src")
    labs.run(lab, "dvc queue start")
    labs.run(lab, labs.WAIT)
    labs.run(lab, "dvc queue stop")
    assert "kn6@greedy is worse than kn6" in labs.run(lab, "lmlab compare kn6 kn6@greedy")


def test_scores_of_different_texts_are_not_compared(lab):
    labs.set_params(lab, split={"train_share": 0.8})
    labs.run(lab, "dvc repro score@kn6")
    assert "different texts" in labs.run(lab, "lmlab compare kn6@HEAD kn6", fails=True)
    assert "earlier text" in labs.run(lab, "dvc repro --single-item results", fails=True)
    assert "nowhere" in labs.run(lab, "lmlab compare kn6@nowhere kn6", fails=True)


def test_a_text_too_large_for_git_goes_to_dvc_and_reaches_a_clone(tmp_path, monkeypatch):
    monkeypatch.setattr(create, "MAX_IN_GIT", 10_000)
    lab = labs.create(tmp_path / "lab", ["kn6"])
    assert labs.run(lab, "git ls-files 'text*'") == "text.dvc\n"
    labs.append(next((lab / "text").glob("*.txt")))
    assert "text.dvc" in labs.stale(lab)
    labs.run(lab, "lmlab repro -j 2 && lmlab status")
    labs.run(lab, "dvc remote add -d store ../store && dvc push")
    labs.run(lab, "git add --all && git commit -qm Results && git clone --quiet . ../clone")
    output = labs.run(tmp_path / "clone", "lmlab status && dvc pull && dvc repro")
    assert labs.ran(output) == LOCAL
    assert labs.contents(tmp_path / "clone", "text") == labs.contents(lab, "text")


def test_a_partial_check_waits_for_every_seed_but_not_for_seeds_that_are_gone(lab):
    (lab / "claims.yaml").write_text(
        "claims: [{name: Mean, source: test, metric: seeds.dense.bpc.mean, max: 9}]"
    )
    assert "FAILS Mean: missing" in labs.run(lab, "lmlab check --partial", fails=True)
    labs.set_params(lab, networks={"dense": {"seeds": 2}})
    assert "no claim is about" in labs.run(lab, "lmlab check --partial", fails=True)
    assert "1 hold" in labs.run(lab, "dvc repro --quiet score@dense && lmlab check --partial")


def test_a_partial_check_fails_a_claim_that_no_stage_would_answer(lab):
    metrics = ["models.kn6.bpc", "models.kn66.bpc", "modles.kn6.bpc", "studies.rank.kn6.rank"]
    claims = [{"name": metric, "source": "test", "metric": metric, "min": 0} for metric in metrics]
    (lab / "claims.yaml").write_text(json.dumps({"claims": claims}))
    assert "1 hold, 3 fail" in labs.run(lab, "lmlab check --partial", fails=True)


def test_a_partial_check_leaves_out_results_of_other_params_or_an_earlier_text(lab):
    metrics = ["models.kn6.bpc", "models.dense.bpc", "studies.extension.dense.trained"]
    claims = [{"name": metric, "source": "test", "metric": metric, "min": 0} for metric in metrics]
    (lab / "claims.yaml").write_text(json.dumps({"claims": claims}))
    assert "3 hold" in labs.run(lab, "lmlab check --partial")
    assert "1 hold" in labs.run(lab, "mv data/training/dense away && lmlab check --partial")
    assert "3 hold" in labs.run(lab, "mv away data/training/dense && lmlab check --partial")
    labs.set_params(lab, networks={"dense": {"train": {"seed": 5}}})
    assert "1 hold" in labs.run(lab, "lmlab check --partial")
    labs.append(next((lab / "text").glob("*.txt")))
    assert "up to date" in labs.run(lab, "lmlab check --partial", fails=True)
    assert "1 hold" in labs.run(lab, "dvc repro --quiet score@kn6 && lmlab check --partial")
