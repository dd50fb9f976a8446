"""An idea's file, its five functions, and what it shares with its baseline."""

import shutil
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
from lmlab.core.errors import LabError
from lmlab.core.ideas import Idea
from lmlab.nets.building import new_network
from lmlab.nets.modules import ModuleConfig, UserNetwork
from lmlab.nets.roles import roles_of
from lmlab.nets.size import measure, measure_by_running
from lmlab.training.optimizers import OptimizerConfig, build_optimizer
from lmlab.training.train import train

EXAMPLES = sorted(tiny.ROOT.glob("examples/*.py"))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_the_examples(file):
    code = file.read_text("utf-8")
    assert len(code.splitlines()) < 40 and "lmlab import" not in code
    run = tiny.with_idea(code, settings={"steps": 20} if file.stem == "loop" else {})
    [outcome] = tiny.one_by_one([run])
    if file.stem == "leaky":
        assert outcome.verdict == "invalid"
        return
    plain = train(replace(tiny.with_idea("def edit(net): pass"), idea=None))
    assert outcome.model.weights_sha256() != plain.model.weights_sha256()
    outcome.model.write(Path("model"))
    write({"idea.py": code})
    assert api.load("model", idea="idea.py").score_text(tiny.TEXT[:2000]).bpc < 5.2


def test_an_idea_that_does_nothing_gives_the_baselines_bytes():
    code = "import torch\ndef edit(net): torch.randn(9)\ndef schedule(progress): return 1"
    run = tiny.with_idea(code, net={"dropout": 0.2})
    idea, plain = train(run).model, train(replace(run, idea=None)).model
    assert idea.weights_sha256() == plain.weights_sha256()


@pytest.mark.parametrize("name", ["moe", "gqa", "hybrid", "learned", "counts", "mos"])
def test_parameters_that_two_networks_share_start_equal(name):
    def weights(net, seed):
        config = tiny.config(net | {"init": "torch", "attention": {"heads": 2}} | own).net
        return dict(new_network(config, tiny.LETTERS, seed, None, {}).named_parameters())

    own = {"attention": tiny.NETS["gqa"]["attention"]} if name == "gqa" else {}
    other, own = weights(tiny.NETS[name], 3), {}
    base, reseeded = weights({}, 3), weights({}, 4)
    shared = [n for n in base if n in other and base[n].shape == other[n].shape]
    random = [n for n in shared if not torch.equal(base[n], reseeded[n])]
    assert len(random) >= 5
    assert [n for n in shared if not torch.equal(base[n], other[n])] == []
    first, second = (base[f"body.sublayers.{n}.layer.input.weight"] for n in (0, 2))
    assert not torch.equal(first, second)


def test_a_model_that_seeds_itself_still_differs_by_seed():
    code = mistakes.model("x").replace(
        "    return tiny", "    torch.manual_seed(1337)\n    return tiny"
    )
    run = tiny.with_idea(code)
    with run.idea.running():
        a, b = (new_network(run.config.net, tiny.LETTERS, seed, run.idea, {}) for seed in (0, 1))
    assert not torch.equal(a.module[0].weight, b.module[0].weight)


@pytest.mark.parametrize("name", ["rope", "learned", "moe", "gqa", "window", "lstm"])
def test_counted_flops_are_those_of_the_formula(name):
    net = tiny.model(tiny.saved_network(tiny.NETS[name])).net
    counted = measure_by_running(net, 480, np.zeros((1, 24), int))
    formula = measure(net, 480, 24)  # which also charges for gains and biases
    assert 0.92 * formula["flops"] <= counted["flops"] <= formula["flops"]


def test_an_own_loop_is_charged_for_the_tokens_that_it_read():
    code = (tiny.ROOT / "examples/loop.py").read_text()
    run = tiny.with_idea(code, settings={"steps": 5}, scale=2.0)
    size = train(run).model.config["size"]
    vocab_size = len(run.data.tokenizer.pieces)
    assert size["tokens"] == 10 * 16 * 24
    assert size["flops"] == 6 * (6 * 96 * 96 + 96 * vocab_size) * size["tokens"]


def test_roles_follow_the_shape_and_can_be_set():
    module = nn.Sequential(nn.Embedding(8, 4), nn.Conv1d(4, 4, 3), nn.GRU(4, 4), nn.Linear(4, 8))
    module.mixer = nn.Parameter(torch.eye(4))
    net = UserNetwork(module, ModuleConfig(family="module", context=4), 8)
    roles = {role: {n[7:] for n in names} for role, names in roles_of(net, {}).items()}
    assert roles["matrix"] == {"mixer", "1.weight", "2.weight_ih_l0", "2.weight_hh_l0"}
    assert (roles["embedding"], roles["head"]) == ({"0.weight"}, {"3.weight"})
    chosen = roles_of(net, {"vector": ["*.mixer"]})
    assert "module.mixer" in chosen["vector"]
    with pytest.raises(LabError, match=r"no parameter is named \*.mixr"):
        roles_of(net, {"vector": ["*.mixr"]})

    config = OptimizerConfig(kind="muon", rate=0.1, weight_decay=1.0, vector_decay=0.0)
    before = {name: p.clone() for name, p in net.named_parameters()}
    for p in net.parameters():
        p.grad = 0 * p.detach()
    build_optimizer(net, chosen, config, torch.float32).step()
    for name, p in net.named_parameters():
        torch.testing.assert_close(p, before[name] * (1 if name in chosen["vector"] else 0.9))


NEIGHBOURS = {
    "idea.py": "import helpers\ndef schedule(p):\n    from parts.deep import b\n    return b",
    "helpers.py": "A = 1",
    "parts/deep.py": "from .deeper import c\nimport helpers\nb = c * helpers.A",
    "parts/deeper.py": "c = 2",
    "random.py": "def edit(net): pass",
}


def test_an_idea_is_its_file_and_the_neighbours_that_it_imports():
    write({f"one/{name}": text for name, text in NEIGHBOURS.items()})
    shutil.copytree("one", "two")
    Path("two/idea.py").rename("two/renamed.py")
    write({"two/random.py": "# no idea imports this"})
    first = Idea.read(Path("one/idea.py"))
    assert first.digest == Idea.read(Path("two/renamed.py")).digest
    write({"two/parts/deeper.py": "c = 3", "two/helpers.py": "A = 5"})
    second = Idea.read(Path("two/renamed.py"))
    assert first.digest != second.digest
    shutil.rmtree("one")  # it runs as it was read
    for idea, expected in ((first, 2), (second, 15), (first, 2)):
        with idea.running():
            assert idea.call("schedule", {}, 0.5) == expected
    assert "helpers" not in sys.modules


@pytest.mark.parametrize(
    "contents",
    [
        b"\xef\xbb\xbfdef schedule(p):\r\n\treturn len('\xc3\xa9')\r\n",
        b"# coding: latin-1\ndef schedule(p): return len('\xe9')",
        b"from dataclasses import dataclass\n@dataclass\nclass C:\n    n: 'int' = 1\n"
        b"def schedule(p): return C().n\nif __name__ == '__main__': raise SystemExit",
    ],
)
def test_a_file_is_read_as_python_reads_it(contents):
    Path("my idea.py").write_bytes(contents)
    with (idea := Idea.read(Path("my idea.py"))).running():
        assert idea.call("schedule", {}, 0) == 1


def test_settings_reach_the_functions_that_name_them():
    code = "def edit(net, *, size=1): assert size == 5\ndef schedule(p, end=1): return end"
    frozen = train(tiny.with_idea(code, settings={"size": 5, "end": 0})).log["curve"]
    assert frozen[-1]["train_bits"] == pytest.approx(frozen[0]["train_bits"], abs=0.1)
    with pytest.raises(LabError, match=r"settings.sise is not an argument"):
        tiny.with_idea(code, settings={"sise": 5})


def test_a_model_folder_alone_never_runs_code(monkeypatch):
    code = "from pathlib import Path\ndef edit(net): Path('ran').touch()"
    train(tiny.with_idea(code)).model.write(Path("model"))
    Path("ran").unlink()
    params = "runtime: {threads: 1}\nrecipes: {r: {}}\nnetworks: {n: {recipe: r, idea: idea.py}}"
    write({"model/idea.py": code, "model/params.yaml": params})
    for folder, name in (("model", "."), ("..", "model")):
        monkeypatch.chdir(folder)
        with pytest.raises(LabError, match="needs the code of the idea"):
            api.load(name)
    assert not list(Path().rglob("ran"))
    write({"params.yaml": params})
    assert api.load("model").sample("a", 5) and Path("ran").exists()
    write({"idea.py": code + "  # edited"})
    with pytest.raises(LabError, match="needs the code of the idea"):
        api.load("model")


def test_what_only_an_optimizer_changed_loads_without_it():
    train(tiny.with_idea((tiny.ROOT / "examples/lion.py").read_text())).model.write(Path("model"))
    Path("idea.py").unlink()
    assert np.isfinite(api.load("model").score_text("the").bpc)


def test_no_run_sees_the_globals_that_another_left():
    run = tiny.with_idea("N = [0]\ndef schedule(p):\n    N[0] += 1\n    return 1 / N[0]")
    assert train(run).model.weights_sha256() == train(run).model.weights_sha256()


def test_wrapped_experts_are_still_balanced():
    code = """
        from torch import nn
        def edit(net):
            for sublayer in net.body.sublayers:
                sublayer.layer = nn.Sequential(sublayer.layer)
    """
    run = tiny.with_idea(code, net={"moe": {"experts": 4, "balance_loss": 1.0}})
    assert train(run).log["curve"] == train(replace(run, idea=None)).log["curve"]


def test_a_tied_head_follows_an_embedding_that_is_wrapped():
    run = tiny.with_idea(mistakes.edit("x"), net={"tie": True})
    assert train(run).log["curve"] == train(replace(run, idea=None)).log["curve"]
