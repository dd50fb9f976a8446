"""The examples in the docs, run as they are written."""

import re

import labs
import pytest
import tiny
from ruamel.yaml import YAML

from lmlab.training.settings import NetworkConfig

pytestmark = pytest.mark.xdist_group("finished")


def test_commands(lab):
    inside = tiny.examples("commands.md", "## A look inside")  # which needs no lab
    for language, code in (each for each in tiny.examples("commands.md") if each not in inside):
        (lab / "example.py").write_text(code)
        labs.run(lab, code if language == "sh" else "python example.py")
    assert all((lab / name).exists() for name in ("passage.parquet", "passage.html", "kn6.arpa"))


def test_experiments(lab):
    examples = tiny.examples("comparisons.md", "## Experiments")
    changed, back, queued, shown, shared = (code for _, code in examples)
    output = labs.run(lab, changed)
    assert re.search(r"networks.dense.train.seed +0 +7", output)
    assert re.search(r"metrics.json +dense.bpc +[\d.]+ +[\d.]+", output) and "moe.bpc" not in output
    assert (
        "train.seed: 0 -> 7" in output and "dense.csv" in (lab / "dvc_plots/index.html").read_text()
    )

    labs.run(lab, "\n".join([back, queued, labs.WAIT, "dvc queue stop"]))
    table = labs.run(lab, shown.strip() + " --csv").splitlines()
    assert table[0] == "Experiment,kn6.bpc,ngrams.kn6.order"
    assert len({row.partition(",")[2] for row in table[1:]}) == 3
    assert "pushed" in labs.run(lab, shared)


def test_testing_an_idea(tmp_path):
    small = labs.STUDY
    lab, printed = labs.create(tmp_path / "lab", ["kn6"], recipes=small), ""
    for language, code in tiny.examples("extending.md"):
        (lab / "example.py").write_text(code)
        if language == "yaml":
            labs.set_params(lab, **YAML(typ="safe").load(code))
        else:
            printed += labs.run(lab, code if language == "sh" else "python example.py")
    expected = [
        "leaky is invalid",
        "The search chose size",
        "second half",
        "Against `plain`, `conv`",
    ]
    assert [part for part in expected if part not in printed] == []
    assert printed.endswith("needs seeds\n")
    assert (tiny.ROOT / "examples/conv.py").read_text() in (tiny.ROOT / "README.md").read_text()


def test_changing_the_source(tmp_path):
    small = labs.STUDY | {"early": {}}
    lab, printed = labs.create(tmp_path / "lab", ["kn6"], recipes=small), ""
    for language, code in tiny.examples("source.md"):
        if language == "yaml":
            labs.set_params(lab, **YAML(typ="safe").load(code))
        elif language == "sh":
            printed += labs.run(lab, code)
        else:
            labs.apply(lab, language, code)
    finding = re.search(r"Against `plain`, `capped` is (better|worse|within noise).*", printed)[0]
    report = (lab / "reports/README.md").read_text("utf-8")
    assert finding in report and (lab / "build/comparisons/cap.pdf").exists()
    assert float(re.search(r"`bag` needs (\S+) more bits", report)[1]) > 0
    labs.append(lab / "src/lmlab/studies/backwards/figure.py")
    assert labs.stale(lab) == {"report"}


def test_every_key_of_a_network_is_documented():
    def keys(schema):
        parts = [schema, *schema["$defs"].values()]
        return {key for part in parts for key in part.get("properties", {})}

    page = (tiny.ROOT / "docs/params.md").read_text("utf-8")
    assert not [key for key in keys(NetworkConfig.model_json_schema()) if f"`{key}`" not in page]
