"""Time and peak memory of the main stages as the text grows. `make bench ONLY=scale`."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lmlab import api
from lmlab.core.params import read_yaml
from lmlab.lab.create import write_params

LATIN, HAN = [*"abcdefghijklmnopqrstuvwxyz"], [chr(0x4E00 + n) for n in range(5000)]
# Megabytes, the alphabet, the mean length of a word, and what parts words.
TEXTS = {
    "1 MB": (1, LATIN, 5, [" "] * 11 + [".\n"]),
    "10 MB": (10, LATIN, 5, [" "] * 11 + [".\n"]),
    "100 MB": (100, LATIN, 5, [" "] * 11 + [".\n"]),
    "100 MB Han": (100, HAN, 2, [""] * 11 + ["。\n"]),
    "1 MB unspaced": (1, [*"ACGT"], 5, [""]),
}
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
STAGES = [
    "corpus",
    "split",
    "tokenize char",
    "tokenize bpe1024",
    "count kn6",
    "train dense",
    "train fast",
    "score kn6",
    "score dense",
    "score fast",
    "study vocabulary bpe",
    "study orders char",
    "study extension dense",
    "sweep ablation",
    "results",
    "report",
]


def invent(path, megabytes, alphabet, length, gaps):
    """Words of a made-up language, as frequent as Zipf's law has them."""
    random = np.random.default_rng(0)
    letters = iter(random.choice(alphabet, 2_000_000).tolist())
    sizes = 1 + random.poisson(length - 1, 100_000)
    words = np.array(["".join(next(letters) for _ in range(size)) for size in sizes], object)
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            chosen = words[random.zipf(1.1, 20_000) % len(words)]
            file.write(
                "".join(chosen + random.choice(np.array(gaps, object), len(chosen))).encode()
            )


def _make_lab(folder, text):
    invent(folder / "text.txt", *text)
    api.init(folder / "lab", [folder / "text.txt"], "demo")
    demo = read_yaml(folder / "lab/params.yaml")
    studies = {kind: demo["studies"][kind] for kind in ("vocabulary", "orders")}
    studies["extension"] = {"dense": demo["studies"]["extension"]["dense"]}
    only = {"studies!": studies, "mixtures!": {}, "ngrams!": {"kn6": demo["ngrams"]["kn6"]}}
    only |= {"networks!": {name: demo["networks"][name] for name in ("dense", "fast")}}
    only |= {"sweeps!": {"ablation": demo["sweeps"]["ablation"]}}
    write_params(
        folder / "lab/params.yaml", only | {"comparisons!": {"all": ["kn6", "dense", "fast"]}}
    )


def scale():
    for name in os.environ.get("TEXTS", ",".join(TEXTS)).split(","):
        print(f"\n{name}", flush=True)
        with TemporaryDirectory() as folder:
            _make_lab(Path(folder), TEXTS[name])
            for stage in STAGES:
                # A small parent in between, or the child's peak would start from this process's.
                command = [
                    sys.executable,
                    "-c",
                    MEASURE,
                    sys.executable,
                    "-m",
                    *f"stages.{stage}".split(),
                ]
                began = time.perf_counter()
                done = subprocess.run(command, cwd=f"{folder}/lab", capture_output=True, check=True)
                seconds, megabytes = (
                    time.perf_counter() - began,
                    int(done.stdout.split()[-1]) / 1024,
                )
                print(f"  {stage:24}{seconds:7.1f} s {megabytes:7.0f} MB", flush=True)
