"""Fine-tuning in a lab, and `lmlab train` beside the stages."""

import labs
import pytest
import tiny

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.core.files import read_json
from lmlab.core.params import Params
from lmlab.lab.validation import validate

CHILD = {"train": {"init_from": "dense", "steps": 4, "evaluations": 1}}
FILES = ("config.json", "model.safetensors", "tokenizer.json", "seen.npy")


def stored(folder):
    return [(folder / name).read_bytes() for name in FILES]


def test_a_child_follows_its_parent_and_both_come_out_the_same_without_a_lab(tmp_path):
    lab = labs.create(tmp_path / "lab", ["dense", "child"], fine_tuned={"child": CHILD})
    labs.run(lab, "lmlab repro tune@child")
    options = {"text": lab / "text", "params": lab / "params.yaml"}
    api.train(out="dense", recipe="dense", **options)
    api.train(out="child", **CHILD, **options)
    for name in ("dense", "child"):
        assert stored(tmp_path / name) == stored(lab / "data/models" / name)

    labs.set_params(lab, networks={"dense": {"train": {"seed": 1}}})
    assert labs.ran(labs.run(lab, "dvc repro tune@child")) == {
        "entries",
        "train@dense",
        "tune@child",
    }
    assert stored(tmp_path / "child") != stored(lab / "data/models/child")


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"networks": {"dense": {"train": {"init_from": "fast"}}}}, "move it under fine_tuned"),
        ({"fine_tuned": {"a": {"train": {"init_from": "a"}}}}, "descends from itself"),
        ({"fine_tuned": {"a": {"train": {"init_from": "kn6"}}}}, "kn6 is not one of"),
        ({"fine_tuned": {"a": {"train": {"steps": 1}}}}, "no fine_tuned.a.train.init_from"),
        ({"fine_tuned": {"a": CHILD | {"net": {"width": 8}}}}, "comes from the parent"),
        ({"fine_tuned": {"a": CHILD}, "mixtures": {"b": {"members": ["a", "a"]}}}, "may have seen"),
    ],
)
def test_a_bad_entry_is_refused_before_any_training(changes, fault, tmp_path):
    labs.write_params(tmp_path, labs.DEFAULT)
    labs.set_params(tmp_path, **changes)
    with pytest.raises(LabError, match=fault):
        validate(Params())


def test_a_lab_judges_on_new_text_and_leaves_out_a_child_whose_parent_saw_it_all(tmp_path):
    old, new = tiny.TEXT[:27_000], tiny.TEXT[60_000:62_000]
    lab = labs.create(
        tmp_path / "lab",
        ["unigram", "kn6", "child"],
        old + new + old[5000:6000],
        fine_tuned={"child": {"train": CHILD["train"] | {"init_from": "../../parent"}}},
        comparisons={"all": {"sides": ["unigram", "kn6", "child"]}},
    )
    (tmp_path / "leaky.txt").write_text(new + old, "utf-8")
    brief = {"tokenizer": "bpe1024", "net": labs.NET, "train": {"steps": 2}}
    api.train("leaky.txt", lab / "parent", "modern", **brief)
    labs.run(lab, "lmlab repro")
    results = read_json(lab / "reports/results.json")
    kn6, comparison = results["models"]["kn6"], results["comparisons"]["all"]
    alone = api.load(lab / "data/models/kn6").score_text(new).bpc
    assert kn6["bpc"] < alone - 0.3 and kn6["bpc_new"] == pytest.approx(alone, abs=0.05)
    assert comparison["means"]["kn6"]["loss"] == pytest.approx(kn6["bpc_new"], abs=1e-4)
    assert list(comparison["against"]) == ["kn6"] and "`child` or its" in comparison["caveats"][0]
    assert f"| `kn6` | {kn6['bpc_new']:.3f} | {kn6['bpc']:.3f} |" in labs.report(lab)
    assert f"kn6: {kn6['bpc_new']:.3f}"[:-1] in labs.run(lab, "lmlab compare unigram kn6")
    assert "measure memory" in labs.run(lab, "lmlab compare kn6 child", fails=True)
