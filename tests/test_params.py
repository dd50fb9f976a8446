import json
from pathlib import Path

import pytest
import tiny

from lmlab import api
from lmlab.check_params import validate
from lmlab.core.errors import LabError
from lmlab.core.params import Params, merge, read_yaml

DEFAULT = read_yaml(tiny.ROOT / "params.yaml")


def with_value(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    Path("params.yaml").write_text(json.dumps(merge(DEFAULT, value)))
    return Params()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("netwroks", {}, "netwroks is not one of"),
        ("runtime.threads", "two", r"runtime.threads: .* integer \(got 'two'\)"),
        ("recipes.modern.net.widht", 64, r"dense.net.widht is not a known .*recipes.modern"),
        ("networks.moe.net.moe.experts", 2.5, "networks.moe.net.moe.experts"),
        ("networks.best.train.steps", True, "networks.best.train.steps"),
        ("networks.dense.net.width", 30, "width must be a multiple"),
        ("networks.window.net.hiden", 3, "networks.window.net.hiden is not a known"),
        ("networks.learned.train.length", 8, "would leave positions untrained"),
        ("networks.dense.recipe", "nope", "has no recipes.nope"),
        ("networks.dense.tokenizer", "nope", "tokenizer of dense: nope"),
        ("networks.new", {"recipe": "modern", "tokenizer": "char"}, "models must list new"),
        ("networks.a b", {}, "'a b' may hold only"),
        ("networks.kn6", {"recipe": "modern", "tokenizer": "char"}, "kn6 is defined twice"),
        ("models", ["ghost"], "models: ghost"),
        ("ngrams.kn6.order", 0, "ngrams.kn6.order"),
        ("tokenizers.bpe512.vocab_size", 100, "tokenizers.bpe512.vocab_size"),
        ("ngrams.kn6-held.hold_out", 0, "mixtures.window-kn: members need"),
        ("ngrams.kn6-held.tokenizer", "bpe512", "mixtures.window-kn: members need"),
        ("sweeps.safeguards.train.hold_out", 0.6, "safeguards.variants.plain.train.hold_out"),
        ("studies.position.ghost", {}, "studies.position: ghost"),
        ("studies.routing.dense", {}, "studies.routing.dense needs a network with experts"),
        ("studies.extension.alibi.methods", {"y": {"method": "yarn"}}, "alibi needs RoPE"),
        ("sweeps.ablation.nett", {}, "nett is not a known setting"),
        ("studies.positions", {}, "studies: positions"),
        ("studies.extension.dense.methods.ntk.method", "nkt", "methods.ntk.method"),
        ("sweeps.ablation.variants.all.net.conv", -1, "sweeps.ablation.variants.all.net.conv"),
        ("comparisons.experts", ["dense", "ghost"], "comparisons.experts: ghost"),
        ("corpus.sha256", None, "a url needs its sha256"),
    ],
)
def test_a_bad_param_is_refused_by_name(path, value, message):
    with pytest.raises(LabError, match=message):
        validate(with_value(path, value))


@pytest.mark.parametrize("profile", ["default", "demo", "gpu"])
def test_every_profile_is_valid(profile):
    api.init("lab", profile=profile)
    params = Params(Path("lab/params.yaml"))
    validate(params)
    assert {"fast", "best", "dense", "moe"} <= set(params.tree["models"])
    assert (params.tree == DEFAULT) == (profile == "default")


def test_scientific_notation_is_a_number():
    Path("params.yaml").write_text("rate: 1e-3")
    assert Params().get("rate", float) == 0.001


def test_broken_yaml_names_its_line():
    Path("params.yaml").write_text("a: 1\na: 2\n")
    with pytest.raises(LabError, match=r"params.yaml is not valid YAML.*line 2"):
        Params()
