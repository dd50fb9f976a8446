"""Rows that are scored alone: time and peak memory of the whole command."""

import json
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.scale import MEASURE
from benchmarks.text import texts
from lmlab import api

LENGTH = 100  # characters in a row
CASES = [("fast", 20_000), ("sentences", 100_000), ("sentences", 1_000_000)]


def write_rows(path, text, count):
    starts = np.random.default_rng(0).integers(len(text) - LENGTH, size=count).tolist()
    with path.open("w") as file:
        for index, start in enumerate(starts):
            print(json.dumps({"id": index, "text": text[start : start + LENGTH]}), file=file)


def measure(model, count):
    score = ["lmlab.cli", "score", model, "rows.jsonl", "--rows", "scored.parquet", "--json"]
    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURE, *score]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    seconds, (cpu, peak) = time.perf_counter() - began, map(float, done.stdout.split()[-2:])
    name = f"{Path(model).name}, {count:,} rows"
    print(f"  {name:28}{seconds:7.1f} s {cpu:7.1f} s of CPU {peak / 1024:7.0f} MB", flush=True)


def rows():
    text = next(iter(texts().values()))
    print(f"\nlmlab score --rows, on rows of {LENGTH} characters")
    with TemporaryDirectory() as folder, chdir(folder):
        Path("text.txt").write_text(text, "utf-8")
        for recipe, count in CASES:
            if not Path(recipe).exists():
                api.train("text.txt", recipe, recipe=recipe)
            write_rows(Path("rows.jsonl"), text, count)
            measure(recipe, count)
