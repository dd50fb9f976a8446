"""Real labs for the tests, small enough to run in seconds."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import tiny
from ruamel.yaml import YAML

from lmlab import api
from lmlab.core.params import merge, read_yaml

# A run started in the background ignores Ctrl-C, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ENV = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}
ENV["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
ENV["DVC_NO_ANALYTICS"] = "1"
DEFAULT = read_yaml(tiny.ROOT / "params.yaml")
# With one seed and no search, whatever the project's own entries have.
DEFAULT["networks"] |= {
    "dense": {"recipe": "modern", "tokenizer": "char", "train": {"seed": 0}},
    "moe": {"recipe": "modern", "tokenizer": "char", "net": {"moe": {"experts": 8, "top_k": 2}}},
    "fast": {"recipe": "fast", "tokenizer": "bpe1024"},
}
NET = {"layers": 1, "width": 16, "context": 16, "attention": {"heads": 2}}
# For DVC's queue to empty.
WAIT = "for _ in {1..100}; do sleep 4; dvc queue status | grep -qE 'Queued|Running' || break; done"
TRAIN = {"steps": 30, "passes": None, "batch": 8, "evaluations": 2}
STUDY = {"study": {"seeds": 2, "search": None, "net": NET, "train": TRAIN}}


def create(folder, models, text=tiny.TEXT[:30_000], **params):
    """A lab with these of the default models, shrunk, and with no studies unless given."""
    source = folder.with_name(f"{folder.name} text.txt")
    source.write_bytes(text.encode())
    api.init(folder, [source])
    base = {key: read_yaml(folder / "params.yaml")[key] for key in ("corpus", "split", "recipes")}
    base |= {
        block: {n: e for n, e in DEFAULT[block].items() if n in models}
        for block in ("ngrams", "networks")
    }
    used = {
        entry["tokenizer"] for block in ("ngrams", "networks") for entry in base[block].values()
    }
    base["tokenizers"] = {name: DEFAULT["tokenizers"][name] for name in sorted(used)}
    small = {"net": NET, "train": TRAIN}
    base = merge(base, {"models": models, "runtime": {"threads": 1}, "recipes": {"modern": small}})
    base = merge(base, params)
    # DVC parses the whole file again and again, so it holds only the recipes that are named.
    named = {
        "modern",
        *params.get("recipes", {}),
        *(n["recipe"] for n in base["networks"].values()),
    }
    base["recipes"] = {name: recipe for name, recipe in base["recipes"].items() if name in named}
    write_params(folder, base)
    (folder / "claims.yaml").write_text(
        "claims: [{name: Counting helps, source: test, metric: models.kn6.bpc, max: 4}]"
    )
    return folder


def copy(folder, to):
    """Without its cache of runs, so that what a test retrains is really trained."""
    shutil.copytree(folder, to, symlinks=True)
    shutil.rmtree(to / ".dvc/tmp/runs", ignore_errors=True)
    return to


def write_params(folder, params):
    YAML().dump(json.loads(json.dumps(params)), folder / "params.yaml")


def set_params(folder, **changes):
    write_params(folder, merge(read_yaml(folder / "params.yaml"), changes))


def append(path, text="\n# an edit\n"):
    with path.open("a") as file:
        file.write(text)


def start(folder, command, **env):
    """In a process group of its own, as a shell would start it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        ["bash", "-ec", command], cwd=folder, env=ENV | env, process_group=0, **pipes
    )


def run(folder, command, fails=False, **env):
    process = start(folder, command, **env)
    output = process.communicate(timeout=600)[0]
    assert bool(process.returncode) == fails, output
    assert "Traceback" not in output, output
    return output


def ran(output):
    return set(re.findall(r"Running stage '(.*)':", output))


def stale(folder):
    return set(re.findall("stale: (.*)", run(folder, "lmlab status", fails=True)))


def report(folder):
    return (folder / "reports/README.md").read_text("utf-8")


def contents(folder, *parts):
    files = (file for part in parts for file in (folder / part).rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def lend_environment(folder):
    """So that `make` installs nothing."""
    (folder / ".venv").mkdir()
    (folder / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (folder / ".venv/installed").touch()


def apply(lab, language, code):
    """Make the edit that a block of the manual shows."""
    for name, body in re.findall(r"(?m)^# (\S+)\n((?:(?!# ).*\n)*)", code):
        if language == "diff":
            lines = body.splitlines()
            old, new = ("\n".join(x[1:] for x in lines if x[0] != drop) for drop in "+-")
            assert (lab / name).read_text().count(old) == 1
            body = (lab / name).read_text().replace(old, new)
        (lab / name).parent.mkdir(exist_ok=True)
        (lab / name).write_text(body)
