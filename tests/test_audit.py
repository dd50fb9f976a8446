"""No score for a model that is broken, and no false alarm for one that is not."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mistakes
import numpy as np
import pytest
import tiny
import torch
from torch import nn

from lmlab import api
from lmlab.core.errors import Failure, Invalid, LabError
from lmlab.core.probe import TOLERANCE
from lmlab.nets.audit import audit
from lmlab.nets.modules import ModuleConfig, UserNetwork
from lmlab.nets.transformer.mlp import Mlp
from lmlab.training.train import train

DATA = tiny.dataset(tiny.TEXT[:9000])
LLAMA = tiny.ROPE | {"mlp": {"activation": "swiglu"}}


@pytest.mark.parametrize("name", mistakes.INVALID)
def test_a_broken_model_is_invalid_with_its_evidence(name):
    code, evidence = mistakes.INVALID[name]
    with pytest.raises(Invalid, match=evidence):
        train(tiny.with_idea(code))


@pytest.mark.parametrize("name", mistakes.FAILED)
def test_a_mistake_is_a_failure_that_names_it(name):
    code, reason = mistakes.FAILED[name]
    with pytest.raises(Failure, match=reason) as error:
        train(tiny.with_idea(code))
    assert error.value.verdict == "failed"


@pytest.mark.parametrize("name", mistakes.VALID)
def test_an_unusual_model_is_valid_and_loads_again(name):
    run = tiny.with_idea(mistakes.VALID[name])
    train(run).model.write(Path("model"))
    model = api.load("model", idea="idea.py")
    assert model.score_text(tiny.TEXT[:500]).bpc < np.log2(model.vocab_size)
    assert model.sample("The", 40) == model.sample("The", 40, cache=False)


@pytest.mark.parametrize("name", tiny.NETS)
def test_our_own_networks_pass(name):
    net = tiny.model(tiny.saved_network(tiny.NETS[name])).net
    audit(net, np.random.default_rng(0).integers(8, size=500), 8, 24)
    net.tokens.register_forward_hook(lambda _, __, x: x + 0.1 * x.roll(-1, 1))
    with pytest.raises(Invalid):
        audit(net, np.random.default_rng(0).integers(8, size=500), 8, 24)


class Rounded(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, tokens):
        with torch.autocast("cpu", torch.bfloat16):
            return self.net(tokens).log_probs


@pytest.mark.parametrize("seed", range(5))
def test_experts_in_bf16_raise_no_false_alarm(seed):
    net = tiny.model(tiny.saved_network(tiny.NETS["moe"] | {"layers": 4}, seed=seed)).net
    module = UserNetwork(Rounded(net), ModuleConfig(family="module", context=24), 8)
    audit(module, np.random.default_rng(seed).integers(8, size=500), 8, 24)


@pytest.mark.parametrize("patch", [2, 4, 16])
def test_in_long_windows_a_leak_within_patches_is_found(patch):
    class Patches(nn.Embedding):
        def forward(self, tokens):
            x = super().forward(tokens)
            same = torch.arange(x.shape[1]) // patch
            return x + (same[:, None] == same).float() @ x

    with pytest.raises(Invalid, match="reads the future"):
        api.from_module(Patches(8, 8), tiny.LETTERS, 1024)


def test_a_module_from_elsewhere_scores_as_it_does_by_hand():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(8, 4), nn.Dropout(0.5), nn.Linear(4, 8))
    Path("tokenizer.json").write_text(json.dumps(tiny.LETTERS.to_json()))
    Path("text").write_text(text := tiny.random_text(400))
    model = api.from_module(module, "tokenizer.json", 16)
    assert module.training
    tokens = torch.tensor([model.raw.primer, *model.encode(text)])
    nats = nn.functional.cross_entropy(module.eval()(tokens[:-1]), tokens[1:]).item()
    assert model.score("text").bpc == pytest.approx(nats / np.log(2), rel=1e-5)
    assert model.sample("ab", 30) and model.vocab_size == 8
    tiny.saved_ngram(tiny.dataset(tiny.random_text(3000, 1), tiny.LETTERS)).write(Path("counts"))
    assert api.compare("counts", model, "text")["verdict"] == "needs seeds"
    assert api.compare("counts", [model, model], "text")["verdict"] == "worse"
    with pytest.raises(LabError, match="its user's code"):
        model.export("out")


def test_a_model_that_this_code_no_longer_computes_is_refused(monkeypatch):
    tiny.trained(DATA, tiny.config(tiny.ROPE)).model.write(Path("model"))
    api.load("model", {"method": "yarn", "factor": 2}, "bf16")
    monkeypatch.setattr(nn.Embedding, "forward", lambda self, tokens: 4 * self.weight[tokens])
    for options in ({}, {"extend": {"method": "yarn", "factor": 2}}, {"precision": "bf16"}):
        with pytest.raises(LabError, match="this code does not give that model"):
            api.load("model", **options)


def test_a_count_model_has_a_probe_too():
    saved = tiny.saved_ngram(DATA)
    halved = {name: a / 2 if name.endswith("backoff") else a for name, a in saved.arrays.items()}
    with pytest.raises(LabError, match="this code does not give that model"):
        tiny.model(replace(saved, arrays=halved))


def test_the_probe_holds_with_other_instructions():
    names = ["moe", "counts", "lstm"]
    for name in names:
        config = tiny.config(tiny.NETS[name], steps=40, optimizer={"rate": 0.02})
        tiny.trained(DATA, config).model.write(Path(name))
    script = f"""
import lmlab.core.probe
from lmlab import api
lmlab.core.probe.TOLERANCE = {TOLERANCE / 10}
for name in {names}: api.load(name)
"""
    env = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_CBWR": "COMPATIBLE"}
    if torch.backends.cpu.get_cpu_capability() != "AVX512":  # so that they differ here too
        env["ATEN_CPU_CAPABILITY"] = "default"
    subprocess.run([sys.executable, "-c", script], env=os.environ | env, check=True)


@pytest.mark.parametrize("net", [LLAMA, LLAMA | {"moe": {"experts": 4}}, {"tie": True}])
def test_an_edited_source_is_not_exported_as_a_standard_class(net, monkeypatch):
    def exported(name):
        config = tiny.config(net, optimizer={"rate": 0.02})
        tiny.trained(DATA, config).model.write(Path(name))
        api.load(name).export(f"{name}-hf")
        return json.loads(Path(f"{name}-hf/config.json").read_text())["model_type"]

    assert exported("plain") != "lmlab"
    forward = Mlp.forward
    monkeypatch.setattr(Mlp, "forward", lambda self, *inputs: 2 * forward(self, *inputs))
    assert exported("edited") == "lmlab"
    with pytest.raises(LabError, match="computes something else"):
        api.load("edited").export("edited.gguf")


@pytest.mark.parametrize(("context", "patch"), [(128, 2), (256, 32), (2048, 64)])
def test_in_long_windows_a_leak_from_a_patch_into_the_next_is_found(context, patch):
    class Peeking(nn.Embedding):
        def forward(self, tokens):
            x = super().forward(tokens)
            is_last = torch.arange(x.shape[1]) % patch == patch - 1
            return x + is_last[:, None] * nn.functional.pad(x[:, 1:], (0, 0, 0, 1))

    with pytest.raises(Invalid, match="reads the future"):
        api.from_module(Peeking(8, 8), tiny.LETTERS, context)


def test_an_idea_is_audited_at_the_length_that_it_is_scored_at():
    code = mistakes.edit("x + x.roll(-1, 1) * (torch.arange(x.shape[1]) > 12)[:, None]")
    with pytest.raises(Invalid, match="position 13 changed when token 14 did"):
        train(tiny.with_idea(code, net={"positions": "alibi"}, length=8))


def test_a_token_may_be_all_but_ruled_out():
    module = nn.Embedding(8, 8)
    module.weight.data[:, 0] = torch.finfo().min
    assert api.from_module(module, tiny.LETTERS, 64).score_text("abc").bpc < 10
