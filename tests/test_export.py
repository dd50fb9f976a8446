from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.export import carried
from lmlab.export.carried import NoEquivalent
from lmlab.export.formats import holds_text
from lmlab.export.huggingface import translate
from lmlab.models.mixing import combine
from lmlab.nets.transformer.model import TransformerConfig
from lmlab.tokenizers.bpe_training import train_bpe

TEXT = tiny.TEXT[:6000]
BPE = train_bpe([TEXT], 300)
LLAMA = tiny.ROPE | {"mlp": {"activation": "swiglu"}, "width": 32}


def exported(stored, extend=None):
    stored.write(Path("model"))
    model = api.load("model", extend)
    model.export("out")
    return model


@pytest.mark.parametrize(
    ("net", "extend", "architecture"),
    [
        ({"tie": True}, None, "GPT2"),
        ({"bias": False, "mlp": {"activation": "relu2", "ratio": 2}}, None, "GPT2"),
        (LLAMA, None, "Llama"),
        (
            LLAMA | {"bias": True, "tie": True, "attention": {"heads": 4, "kv_heads": 2}},
            None,
            "Llama",
        ),
        (LLAMA, {"method": "linear", "factor": 4}, "Llama"),
        (LLAMA, {"method": "ntk", "factor": 4}, "Llama"),
        (LLAMA, {"method": "yarn", "factor": 4}, "Llama"),
        (LLAMA | {"context": 128}, {"method": "yarn", "factor": 2, "beta": 4}, "Llama"),
        (LLAMA | {"moe": {"experts": 4}}, None, "Mixtral"),
        (LLAMA | {"moe": {"experts": 4}}, {"method": "yarn", "factor": 2}, "Mixtral"),
    ],
)
def test_transformers_gives_the_same_logits(net, extend, architecture):
    model = exported(tiny.saved_network(net, BPE), extend)
    theirs = transformers.AutoModelForCausalLM.from_pretrained("out")
    tokens = transformers.AutoTokenizer.from_pretrained("out").encode(TEXT)
    assert type(theirs).__name__.startswith(architecture)
    assert tokens == [model.raw.primer, *model.encode(TEXT)]
    tokens = torch.tensor([tokens[: model.raw.context]])
    torch.testing.assert_close(
        theirs(tokens).logits, model.raw.net(tokens).logits[:, :, 0], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("rope", "attention.qk_norm"),
        ("alibi", "positions: alibi"),
        ("mla", "attention.latent"),
        ("hybrid", "mixers.1: recurrent"),
        ("conv", "conv"),
        ("copying", "copying"),
        ("moe", "mlp.activation"),
        ("moe-full", "moe"),
        ("lstm", "family: lstm"),
        ("mixture", "not a network"),
    ],
)
def test_what_has_no_equivalent_is_refused_by_name(name, fault):
    with pytest.raises(NoEquivalent, match=fault):
        translate(tiny.every_model()[name], None)


def test_only_kneser_ney_has_an_arpa_file():
    with pytest.raises(LabError, match="smoothing: add-one"):
        exported(tiny.every_model()["unigram"])
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("default", "value", "carries_over"),
    [(None, None, True), (None, 30.0, False), (30.0, 30.0, False), (30.0, None, False)],
)
def test_a_labs_own_option_must_be_off(monkeypatch, default, value, carries_over):
    class Capped(TransformerConfig):
        cap: float | None = default

    monkeypatch.setattr(carried, "AnyArchitecture", Capped)
    monkeypatch.setattr("lmlab.export.huggingface.TransformerConfig", Capped)
    stored = tiny.saved_network(LLAMA)
    model = tiny.model(stored)
    stored.config["params"]["net"]["cap"] = value
    with nullcontext() if carries_over else pytest.raises(NoEquivalent, match=r"net\.cap"):
        translate(stored, model)


@pytest.mark.parametrize("net", [{}, LLAMA])
def test_a_labs_own_weights_are_not_dropped(net):
    stored = tiny.saved_network(net)
    stored.arrays["head.gain"] = np.ones(1, np.float32)
    with pytest.raises(NoEquivalent, match=r"head\.gain has no place"):
        translate(stored, None)


@pytest.mark.parametrize("name", ["learned", "kn"])
def test_nothing_is_overwritten(name):
    Path("out").write_text("mine")
    with pytest.raises(LabError, match="already exists"):
        exported(tiny.every_model()[name])
    assert Path("out").read_text() == "mine"


@pytest.mark.parametrize("out", ["out", "out.gguf"])
@pytest.mark.parametrize("name", ["counts", "kn-long", "mixed"])
def test_a_model_that_holds_its_text_is_not_exported_unasked(name, out):
    models = tiny.every_model()
    models["mixed"] = combine([models["kn"], models["counts"]], [0.5, 0.5], {})
    assert {n for n, m in models.items() if holds_text(m)} == {"counts", "kn-long", "mixed"}
    models[name].write(Path("model"))
    with pytest.raises(LabError, match=r"holds its training text.*--with-text"):
        api.load("model").export(out)
    assert not Path(out).exists()


def test_a_child_holds_its_parents_text_and_no_export_has_the_hashes():
    Path("text.txt").write_bytes(TEXT.encode())
    tiny.saved_network(tiny.NETS["counts"], BPE).write(Path("parent"))
    child = api.train("text.txt", "child", init_from="parent", train={"steps": 2})
    with pytest.raises(LabError, match="--with-text"):
        child.export("out")
    child.export("out", with_text=True)
    assert {path.suffix for path in Path("out").iterdir()} == {".json", ".safetensors", ".py"}
