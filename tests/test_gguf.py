"""GGUF files, read by llama.cpp itself."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tiny

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate
from lmlab.tokenizers.bpe_training import train_bpe

AWKWARD = "It's  they'll\t\t1234 don'T\n\n  Ċensu naïve e\u0301 日本語 🐕!!\r\n\u00a0 x  \n"
GPT2 = train_bpe([tiny.TEXT[:6000] + AWKWARD * 9], 500, chunks="gpt2")
LLAMA = tiny.ROPE | {"mlp": {"activation": "swiglu"}, "width": 32, "context": 64}


@pytest.fixture(params=[pytest.param("llama.cpp", marks=pytest.mark.llama_cpp)])
def llama():
    if not (os.environ.get("CI") or shutil.which("llama-simple")):
        pytest.skip("llama.cpp's programs are not on the PATH")

    def run(program, *arguments):
        command = [f"llama-{program}", "-m", "out.gguf", *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout

    return run


def exported(stored, extend=None):
    stored.write(Path("model"))
    model = api.load("model", extend)
    model.export("out.gguf")
    return model


def assert_same_greedy_text(llama, model):
    prompt = tiny.TEXT[100:140].strip()
    tokens = np.array([[model.raw.primer, *model.encode(prompt)]])
    rows = generate(model.raw, tokens, 24, Sampler(temperature=0))
    ours = b"".join(model.raw.tokenizer.pieces[token] for (token,) in rows).partition(b"\0")[0]
    assert len(ours) > 10
    assert llama("simple", "-n", "24", prompt).startswith(f"\n{prompt}".encode() + ours)


def test_the_same_token_ids(llama):
    model = exported(tiny.saved_network(LLAMA, GPT2))
    text = AWKWARD + tiny.TEXT[:20_000] + " \n<|endoftext|>\n" + AWKWARD
    ours = [model.raw.primer, *model.encode(text.replace("<|endoftext|>", "\0"))]
    Path("text").write_bytes(text.encode())
    assert json.loads(llama("tokenize", "-f", "text", "--no-escape", "--ids")) == ours


@pytest.mark.parametrize(
    ("net", "extend"),
    [
        ({"rope_base": 500.0}, None),
        ({"bias": True, "tie": True, "attention": {"heads": 4, "kv_heads": 2}}, None),
        ({}, {"method": "linear", "factor": 4}),
        ({}, {"method": "ntk", "factor": 4}),
        ({}, {"method": "yarn", "factor": 4}),
    ],
)
def test_the_same_greedy_text(llama, net, extend):
    assert_same_greedy_text(llama, exported(tiny.saved_network(LLAMA | net, GPT2), extend))


def test_the_llama_recipe_once_fine_tuned(llama):
    Path("text.txt").write_bytes(tiny.TEXT[:20_000].encode())
    small = {"net": {"width": 32, "context": 64}, "runtime": {"precision": "fp32"}}
    api.train("text.txt", "parent", "llama", train={"steps": 20}, **small)
    child = api.train("text.txt", "child", init_from="parent", train={"steps": 4})
    child.export("out.gguf")
    assert_same_greedy_text(llama, child)


@pytest.mark.parametrize(
    ("stored", "extend", "fault"),
    [
        (tiny.saved_network(LLAMA), None, "chunks: gpt2"),
        (tiny.saved_network(LLAMA, train_bpe([AWKWARD], 270)), None, "chunks: gpt2"),
        (tiny.saved_network({}, GPT2), None, "Llama's shape.*positions: learned"),
        (tiny.saved_network(LLAMA | {"conv": 3}, GPT2), None, "Llama's shape.*conv"),
        (tiny.saved_network(LLAMA | {"moe": {"experts": 4}}, GPT2), None, "Llama's shape.*moe"),
        (tiny.saved_network(LLAMA, GPT2), {"method": "yarn", "factor": 2, "beta": 4}, "beta"),
        (tiny.saved_ngram(tiny.dataset("abc")), None, "not a network"),
    ],
)
def test_what_llama_cpp_would_get_wrong_is_refused(stored, extend, fault):
    with pytest.raises(LabError, match=fault):
        exported(stored, extend)
    assert [path.name for path in Path().iterdir()] == ["model"]


def test_nothing_is_overwritten():
    Path("out.gguf").write_text("mine")
    with pytest.raises(LabError, match="already exists"):
        exported(tiny.saved_network(LLAMA, GPT2))
    assert Path("out.gguf").read_text() == "mine"
