"""Fine-tuning in a lab, and `lmlab train` beside the stages."""

import labs
import pytest

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.core.params import Params
from lmlab.lab.validation import validate

CHILD = {"train": {"init_from": "dense", "steps": 4, "evaluations": 1}}
FILES = ("config.json", "model.safetensors", "tokenizer.json")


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
