"""Small texts and models for the tests."""

import lzma
import re
import textwrap
from pathlib import Path

import numpy as np
import torch

from lmlab.core.params import Runtime, merge, parse
from lmlab.core.saved import SavedModel
from lmlab.models.loading import build, extended
from lmlab.models.mixing import combine
from lmlab.nets.network import Network
from lmlab.nets.size import measure
from lmlab.ngram import smoothing
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.tokens import Dataset, primed
from lmlab.training.entries import entry_of
from lmlab.training.run import Run
from lmlab.training.search import attempt
from lmlab.training.settings import NetworkConfig
from lmlab.training.train import train

ROOT = Path(__file__).resolve().parents[1]
TEXT = lzma.decompress((ROOT / "tests/data/python-reference.txt.xz").read_bytes()).decode()
RUNTIME = Runtime(threads=1, device="cpu", precision="fp32")
LETTERS = CharacterTokenizer("\0abcdef")

BASE = {"family": "transformer", "layers": 2, "width": 16, "context": 24, "attention": {"heads": 2}}
ROPE = {"positions": "rope", "norm": "rms", "bias": False}
COPYING = {"lengths": [1, 2, 4], "matches": 2, "key_size": 4}
COUNTS = {"order": 3, "windows": [4, 40], "window_order": 2, "unigram_windows": [30]}
COUNTS["recency"] = [3, 50]
NETS = {
    "learned": {"tie": True, "dropout": 0.5, "init": "gpt2", "attention": {"dropout": 0.5}},
    "sinusoidal": {"positions": "sinusoidal", "mlp": {"activation": "swiglu", "dropout": 0.5}},
    "rope": ROPE | {"attention": {"qk_norm": True}, "mlp": {"activation": "relu2"}},
    "alibi": {"positions": "alibi", "edge_dropout": 0.5, "input_dropout": 0.5},
    "moe": ROPE | {"moe": {"experts": 4}},
    "moe-full": {"moe": {"experts": 4, "shared": 1, "capacity": 0.5, "bias_step": 0.01}},
    "gqa": ROPE | {"attention": {"heads": 4, "kv_heads": 2}},
    "mla": ROPE | {"attention": {"latent": 6, "qk_norm": True}},
    "mla-halves": ROPE
    | {"mixers": ["sliding"], "attention": {"latent": 6, "qk_norm": "halves", "window": 5}},
    "sliding": ROPE | {"mixers": ["sliding", "full"], "attention": {"window": 3}},
    "sliding-alibi": {"positions": "alibi", "mixers": ["sliding"], "attention": {"window": 5}},
    "hybrid": ROPE | {"mixers": ["full", "recurrent"]},
    "conv": ROPE | {"conv": 3, "embedding_skip": True},
    "copying": {"copying": COPYING},
    "fast": {"mixers": ["none"], "conv": 3, "bigrams": 32, "copying": {"matches": 3}},
    "counts": {"conv": 2, "counts": COUNTS, "copying": COPYING},
    "mos": {"softmaxes": 3, "tie": True, "copying": COPYING},
    "documents": ROPE
    | {"within_documents": True, "layers": 3, "mixers": ["full", "recurrent", "sliding"]}
    | {"attention": {"window": 4}, "copying": COPYING},
    "window": {"family": "window", "window": 3, "hidden": 12, "width": 8, "context": 24},
    "lstm": {"family": "lstm", "layers": 2, "hidden": 12, "width": 8, "context": 24},
}


def dataset(text, tokenizer=None, valid=None):
    tokenizer = tokenizer or CharacterTokenizer(text + (valid or ""))
    primer = tokenizer.pieces.index(b"\0" if text.endswith("\0") else b"\n")
    return Dataset(tokenizer, *(primed(tokenizer, primer, [t]) for t in (text, valid or text)))


def random_text(length, seed=0):
    return "".join(np.random.default_rng(seed).choice(list("abcdef"), length))


def config(net=None, **train):
    net = net if net and "family" in net else merge(BASE, net or {})
    train = {"steps": 20, "batch": 4} | train
    return parse(NetworkConfig, {"tokenizer": "char", "net": net, "train": train}, "")


def trained(data, config, *observers, runtime=RUNTIME):
    return train(Run(config, data, runtime), observers)


def one_by_one(runs):
    return [attempt(run, train) for run in runs]


def with_idea(code, name="idea", net=None, data=None, settings=None, **train):
    """A run of this file."""
    Path(f"{name}.py").write_text(textwrap.dedent(code))
    recipe = {"tokenizer": "char", "net": merge(BASE, net or {}), "idea": f"{name}.py"}
    recipe["train"] = {"steps": 20, "batch": 4, "optimizer": {"rate": 0.01}} | train
    entry = entry_of(recipe, {"settings": settings or {}, "search": None}, name)
    return Run(entry.candidates[0], data or dataset(TEXT[:9000]), RUNTIME, idea=entry.idea)


def saved_network(net=None, tokenizer=LETTERS, seed=0):
    """With every weight random, so that no path through the network is switched off."""
    settings = config(net)
    torch.manual_seed(seed)
    network = Network(settings.net, len(tokenizer.pieces))
    if settings.net.counts:
        text = np.random.default_rng(seed).integers(len(tokenizer.pieces), size=200)
        network.counts.learn(text, source=text)
    arrays = {
        k: (v + 0.2 * torch.randn_like(v) if v.is_floating_point() else v).numpy()
        for k, v in network.state_dict().items()
    }
    arrays |= {
        k: 0 * v
        for k, v in arrays.items()
        if "router.bias" in k and not net["moe"].get("bias_step")
    }
    about = {"kind": "network", "origin": "scratch", "tokenizer_kind": tokenizer.kind}
    about["primer"] = tokenizer.pieces.index(b"\n")
    about |= {"params": settings.model_dump(), "size": measure(network, 0, 1)}
    return SavedModel(about, arrays, tokenizer.to_json())


def saved_ngram(data, kind="kneser-ney", order=3, **settings):
    config = smoothing.NgramConfig(tokenizer="char", smoothing=kind, order=order, **settings)
    return smoothing.fit(data, config)


def model(stored):
    return build(stored, RUNTIME)


def every_model():
    """One of each kind, all over LETTERS."""
    data = dataset(random_text(300), LETTERS)
    stored = {name: saved_network(net) for name, net in NETS.items()}
    for method in ("none", "linear", "ntk", "yarn", "window"):
        short = saved_network(ROPE | {"context": 12})
        stored[f"extended-{method}"] = extended(short, {"method": method, "factor": 2})
    stored["uniform"] = saved_ngram(data, "uniform", 1)
    stored["unigram"] = saved_ngram(data, "add-one", 1)
    stored["kn"] = saved_ngram(data)
    stored["kn-long"] = saved_ngram(data, "modified-kneser-ney", 23)
    pair = {"members": ["a", "b"], "tokenizer": "char"}
    stored["mixture"] = combine([stored["copying"], stored["kn"]], [0.7, 0.3], pair)
    stored["nested"] = combine([stored["lstm"], stored["mixture"]], [0.4, 0.6], pair)
    return stored


def examples(page, heading=None):
    """The language and the code of each block on a page of the manual, or in one section of it."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    if heading:
        level = heading.split()[0]
        text = text.split(f"\n{heading}\n")[1].split(f"\n{level} ")[0]
    return re.findall(r"(?s)```(\w+)\n(.*?)```", text)
