"""Time and peak memory of each kind of stage as the text grows. `make bench ONLY=scale`.

TEXTS="1 MB,10 MB" picks some of the texts.
"""

import os
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lmlab import api
from lmlab.commands.catalogue import PARAMS
from lmlab.core.params import read_yaml
from lmlab.pipeline.status import in_order, open_repo
from lmlab.scaffold.overlay import write_params

LATIN, HAN = [*"abcdefghijklmnopqrstuvwxyz"], [chr(0x4E00 + n) for n in range(5000)]
# Megabytes, the alphabet, the mean length of a word, and what parts words.
TEXTS = {
    "1 MB": (1, LATIN, 5, [" "] * 11 + [".\n"]),
    "10 MB": (10, LATIN, 5, [" "] * 11 + [".\n"]),
    "100 MB": (100, LATIN, 5, [" "] * 11 + [".\n"]),
    "1 GB": (1000, LATIN, 5, [" "] * 11 + [".\n"]),
    "100 MB Han": (100, HAN, 2, [""] * 11 + ["。\n"]),
    "1 MB unspaced": (1, [*"ACGT"], 5, [""]),
}
# Run as a small parent in between, or the stage's peak would start from this process's.
MEASURE = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
# The demo profile, cut down to about one stage of each kind.
KEPT = {
    "ngrams": ["kn6-held"],
    "networks": ["moe", "window", "fast"],
    "sweeps": ["ablation"],
}


def invent(path, megabytes, alphabet, length, gaps):
    """Words of a made-up language, as frequent as Zipf's law has them."""
    random = np.random.default_rng(0)
    letters = iter(random.choice(alphabet, 2_000_000).tolist())
    sizes = 1 + random.poisson(length - 1, 100_000)
    words = np.array(["".join(next(letters) for _ in range(size)) for size in sizes], object)
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            chosen = words[random.zipf(1.1, 20_000) % len(words)]
            spaced = chosen + random.choice(np.array(gaps, object), len(chosen))
            file.write("".join(spaced).encode())


def _make_lab(text):
    api.init(".", profile="demo")
    invent(Path("text/python.txt"), *text)
    demo = read_yaml(PARAMS)
    only = {f"{block}!": {n: demo[block][n] for n in names} for block, names in KEPT.items()}
    studies = demo["studies"] | {"orders": {"char": {"highest": 8}}}  # as by default
    studies["extension"] = {"moe": studies["extension"]["dense"]}
    studies["rank"] = {"moe": {}}
    for kind in ("position", "calibration", "decoding"):
        studies[kind] = {"moe": studies[kind]["char-small"]}
    del studies["collapse"], studies["angles"]  # they read no text
    write_params(PARAMS, only | {"studies!": studies, "comparisons!": {"all": ["moe", "fast"]}})


def _stages():
    with open_repo() as repo:
        return {stage.name: stage.cmd.split()[2:] for stage in in_order(repo)}


def scale():
    for name in os.environ.get("TEXTS", ",".join(TEXTS)).split(","):
        print(f"\n{name}", flush=True)
        with TemporaryDirectory() as folder, chdir(folder):
            _make_lab(TEXTS[name])
            for stage, arguments in _stages().items():
                began = time.perf_counter()
                command = [sys.executable, "-c", MEASURE, *arguments]
                done = subprocess.run(command, capture_output=True, check=True)
                seconds, peak = time.perf_counter() - began, int(done.stdout.split()[-1]) / 1024
                print(f"  {stage:24}{seconds:7.1f} s {peak:7.0f} MB", flush=True)
