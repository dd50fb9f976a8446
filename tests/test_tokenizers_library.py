"""Our tokenizer.json files in both generations of the `tokenizers` library, and theirs in ours."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
from checkpoints import GPT2, checkpoint

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.export.markers import mark
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.chunks import LONGEST
from lmlab.tokenizers.registry import from_json
from lmlab.tokenizers.tokens import encode
from lmlab.tokenizers.words import train_words

AWKWARD = "aab  \n\t\r\0\x1c\x85\u00a0\u2003.'sl1٣½é\u0301中文🐕\u200d\ufe0f"
RUNS = ["a", "1", "?", " ", "\n", "e\u0301"]
TEXTS = ["", tiny.TEXT[:9000], "".join(np.random.default_rng(0).choice([*AWKWARD], 9000).tolist())]
LONG = "".join(f"b {(run * 2 * LONGEST)[: LONGEST + 2]}" for run in RUNS)
TRAIN = "".join([*TEXTS, AWKWARD, *(f"b {run * 8}" * 50 for run in RUNS)])
OURS = {
    "lmlab": train_bpe([TRAIN], 600),
    "gpt2": train_bpe([TRAIN], 600, chunks="gpt2"),
    "char": CharacterTokenizer(TRAIN),
    "word": train_words([TRAIN], 300),
}
LLAMA = tiny.ROPE | {"mlp": {"activation": "swiglu"}}
OLD_PATTERNS = {
    "lmlab": r" ?(?:\p{L}[\p{L}\p{M}]{0,65534}|\p{N}{1,65535}|[^\s\p{L}\p{N}\x00]{1,65535})"
    r"|\s{1,65535}|\x00",
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}{1,65535}| ?\p{N}{1,65535}"
    r"| ?[^\s\p{L}\p{N}\x00]{1,65535}|\s{1,65535}(?![^\s\x00])|\s{1,65535}|\x00",
}
ENCODE = """
import json, sys, tokenizers

def ids(tokenizer, text):
    try:
        return tokenizer.encode(text).ids
    except Exception:
        return "refused"

found = {}
for name, (contents, texts) in json.load(sys.stdin).items():
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(contents))
    if tokenizers.__version__ >= "1":
        tokenizer = tokenizer.compile()
    found[name] = [ids(tokenizer, text) for text in texts]
json.dump([tokenizers.__version__, found], sys.stdout)
"""
SAVE_AND_LOAD = """
import json, tokenizers
from lmlab.core.errors import LabError
from lmlab.tokenizers.pretrained import lossless

original = json.load(open("tokenizer.json"))
tokenizers.Tokenizer.from_file("tokenizer.json").save("tokenizer.json")
try:
    lossless(original, 400, 0)
except LabError as error:
    print(error)
"""


def python(generation, code, given=""):
    """The two generations share a name, so the newer has a folder and a process of its own."""
    paths = [os.environ.get("PYTHONPATH", "")]
    if generation == "1":
        folder = Path(sys.prefix) / "tokenizers-1"
        if not (os.environ.get("CI") or folder.exists()):
            pytest.skip(f"tokenizers 1.0 is not in {folder}")
        paths.insert(0, str(folder))
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.check_output([sys.executable, "-c", code], input=given, env=env, text=True)


def old_model(name):
    """With tokenizer.json as earlier releases wrote it."""
    contents = OURS[name].to_json()
    if name in OLD_PATTERNS:
        contents["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = OLD_PATTERNS[name]
    if name == "char":
        del contents["pre_tokenizer"]
        contents["model"] |= {"type": "BPE", "merges": []}
    return replace(tiny.saved_network(LLAMA, OURS[name]), tokenizer=contents)


@pytest.mark.parametrize("generation", ["0", "1"])
def test_the_library_gives_our_ids_and_drops_no_character(generation):
    cases = {"unseen": (OURS["char"].to_json(), ["aΩb"])}
    cases["unseen, exported"] = (mark(old_model("char")).tokenizer, ["aΩb"])
    expected = {name: ["refused"] for name in cases}
    for name, ours in OURS.items():
        cases[name] = (ours.to_json(), [*TEXTS, LONG])
        expected[name] = [encode(ours, text).tolist() for text in [*TEXTS, LONG]]
        marked, written = mark(old_model(name)), [t.replace("\0", "<|endoftext|>") for t in TEXTS]
        cases[f"{name}, exported"] = (marked.tokenizer, written)
        expected[f"{name}, exported"] = [[marked.bos, *ids] for ids in expected[name][:-1]]
    version, found = json.loads(python(generation, ENCODE, json.dumps(cases)))
    assert version.startswith(f"{generation}.")
    assert [name for name in cases if found[name] != expected[name]] == []


@pytest.mark.parametrize("name", OURS)
def test_an_old_file_opens_and_exports_as_a_new_one(name):
    ours, old = OURS[name], old_model(name)
    assert from_json(ours.kind, old.tokenizer).to_json() == ours.to_json()
    assert mark(old) == mark(tiny.saved_network(LLAMA, ours))


def test_an_old_model_has_the_same_gguf_file():
    new = tiny.saved_network(LLAMA, OURS["gpt2"])
    for name, stored in {"old": old_model("gpt2"), "new": new}.items():
        stored.write(Path(name))
        api.load(name).export(f"{name}/out.gguf")
    assert Path("old/out.gguf").read_bytes() == Path("new/out.gguf").read_bytes()


@pytest.mark.parametrize("name", ["lmlab", "gpt2", "char"])
def test_an_export_loads_as_a_checkpoint(name):
    old_model(name).write(Path("model"))
    api.load("model").export("out")
    assert api.load("out").encode(TRAIN) == api.load("model").encode(TRAIN)


def test_the_newer_library_and_its_format_are_refused_with_what_to_do():
    checkpoint(GPT2, ".")
    assert 'run `pip install "tokenizers<1"`' in python("1", SAVE_AND_LOAD)
    with pytest.raises(LabError, match=r"newer format of tokenizers 1\.0.*replace it"):
        api.load(".")
