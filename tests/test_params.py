import json
from copy import deepcopy
from pathlib import Path

import pytest
import tiny
from ruamel.yaml import YAML

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.core.params import Params, merge, read_yaml
from lmlab.lab.scaffold.migration import migrate
from lmlab.lab.scaffold.overlay import list_models
from lmlab.lab.validation import validate
from lmlab.training.entries import network_config, read_entry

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
        ("recipes.study.net.widht", 64, r"net.widht is not a known .*recipes.study"),
        ("networks.moe.net.moe.experts", 2.5, "networks.moe.net.moe.experts"),
        ("networks.best.train.steps", True, "networks.best.train.steps"),
        ("networks.dense.net.width", 30, "width must be a multiple"),
        ("networks.window.net.hiden", 3, "networks.window.net.hiden is not a known"),
        ("networks.learned.train.length", 8, "would leave positions untrained"),
        ("networks.dense.recipe", "nope", "has no recipes.nope"),
        ("networks.dense.tokenizer", "nope", "tokenizer of dense: nope"),
        ("networks.new", {"recipe": "modern", "tokenizer": "char"}, "models: new must be"),
        ("networks.a b", {}, "'a b' may hold only"),
        ("networks.kn6", {"recipe": "modern", "tokenizer": "char"}, "kn6 is defined twice"),
        ("models", ["ghost"], "models: ghost"),
        ("ngrams.kn6.order", 0, "ngrams.kn6.order"),
        ("tokenizers.bpe512.vocab_size", 100, "tokenizers.bpe512.vocab_size"),
        ("ngrams.kn6-held.hold_out", 0, "mixtures.window-kn: members need"),
        ("ngrams.kn6-held.tokenizer", "bpe512", "mixtures.window-kn: members need"),
        ("networks.z-loss.train.hold_out", 0.6, "networks.z-loss.train.hold_out"),
        ("studies.position.ghost", {}, "studies.position: ghost"),
        ("studies.routing.dense", {}, "studies.routing.dense needs a network with experts"),
        ("studies.extension.alibi.methods", {"y": {"method": "yarn"}}, "alibi needs RoPE"),
        ("networks.no-conv.nett", {}, "nett is not a known setting"),
        ("sweeps.ablation", {}, "`lmlab upgrade` rewrites them"),
        ("networks.dense.net.context", 10**9, "dense.net.context: .* 1048576"),
        ("networks.dense.net.layers", 10**6, "dense.net.layers: .* 1000"),
        ("networks.dense.train.batch", 10**6, "dense.train.batch: .* 65536"),
        ("networks.dense.net.width", 65536, "dense: about .* parameters are past the limit"),
        ("mixtures.window-kn.members", ["window", "window-kn"], "member of itself"),
        ("comparisons.experts.analyses", ["lod"], "lod is not one of"),
        ("comparisons.experts", ["dense", "dense"], "listed twice"),
        ("studies.positions", {}, "studies: positions"),
        ("studies.extension.dense.methods.ntk.method", "nkt", "methods.ntk.method"),
        ("networks.no-conv.net.conv", -1, "networks.no-conv.net.conv"),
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


def test_the_minimal_profile_fits_a_screen_and_has_the_real_fast():
    api.init("lab", profile="minimal")
    params = Params(Path("lab/params.yaml"))
    validate(params)
    assert len(params.path.read_text().splitlines()) <= 50
    real = network_config(Params(tiny.ROOT / "params.yaml"), "fast").with_train(threads=None)
    assert real in read_entry(params, "fast").candidates


def test_a_recipe_is_laid_over_those_that_it_extends():
    Path("params.yaml").write_text(
        "recipes: {a: {x: {y: 1, z: 1}}, b: {extends: a, x: {z: 2}}, c: {extends: b, w: 3},"
        " d: {extends: e}, e: {extends: d}, f: {extends: g}}"
    )
    params = Params()
    assert params.recipe("c") == {"x": {"y": 1, "z": 2}, "w": 3}
    assert params.used == {"recipes.a", "recipes.b", "recipes.c"}
    for name, fault in (("d", "recipes.d extends itself"), ("f", "has no recipes.g")):
        with pytest.raises(LabError, match=fault):
            params.recipe(name)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "listed", ["models: [b, gone]", "models: [b,\n  gone]", "models:\n- b\n- gone", "models:", ""]
)
def test_the_list_of_models_follows_the_blocks_and_nothing_else_is_touched(listed, newline):
    before = "\ufeff# Café\nngrams: {b: {}, 'null': {}}\n".replace("\n", newline)
    after = "  # a remark\n\nnetworks:\n  '1': {}   # mine\n".replace("\n", newline)
    Path("params.yaml").write_bytes((before + listed.replace("\n", newline) + after).encode())
    list_models(Params())
    text = Path("params.yaml").read_bytes().decode()
    assert Params().tree["models"] == ["b", "null", "1"]
    assert text.startswith(before) and after in text


def test_the_order_of_a_mapping_is_never_seen():
    Path("params.yaml").write_text("a: {y: 1, x: {q: 1, p: 2}}")
    assert json.dumps(Params().get("a", dict)) == '{"x": {"p": 2, "q": 1}, "y": 1}'


def test_params_and_claims_of_the_first_release_are_migrated():
    params = YAML().load(tiny.ROOT / "tests/data/params-0.1.0.yaml")
    paths = ["sweeps.ablation.against.no-conv.low", "sweeps.scaling.variants.w16-125.bpc_windows"]
    claims = {"claims": [{"ascending": paths}, {"metric": "models.moe-2.bpc"}]}
    claims["claims"].append({"metric": "sweeps.ablation.variants.seed-2.bpc"})
    migrate(params, claims)
    YAML().dump(params, Path("params.yaml"))
    validate(new := Params())
    assert claims["claims"][0]["ascending"] == [
        "comparisons.ablation.against.ablation-no-conv.low",
        "models.scaling-w16-125.bpc_windows",
    ]
    seeds = {name: read_entry(new, name).seeds for name in new.names("networks")}
    assert {name for name in seeds if seeds[name] == 3} == {
        *("dense", "moe", "fast", "ablation-all", "dropout-all"),
        *("balancing-unbalanced", "tokenizers-char", "safeguards-plain"),
    }
    assert claims["claims"][2]["metric"] == "models.ablation-seed-2.bpc"
    assert seeds["ablation-seed-2"] == 1 and "ablation-seed-1" not in seeds
    assert "moe-2" in seeds and "moe-1" not in seeds
    stopped = network_config(new, "safeguards-early-stopping")
    assert (stopped.net.width, stopped.train.max_tokens, stopped.train.patience) == (64, 20_000, 3)
    assert new.tree["comparisons"]["scaling"]["sides"][-1] == "scaling-w112-1000"
    assert new.tree["comparisons"]["scaling"]["analyses"] == ["scaling"]
    for settled in (params, DEFAULT):
        migrate(again := deepcopy(settled), claims)
        assert again == settled


def test_scientific_notation_is_a_number():
    Path("params.yaml").write_text("rate: 1e-3")
    assert Params().get("rate", float) == 0.001


def test_broken_yaml_names_its_line():
    Path("params.yaml").write_text("a: 1\na: 2\n")
    with pytest.raises(LabError, match=r"params.yaml is not valid YAML.*line 2"):
        Params()
