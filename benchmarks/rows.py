"""Rows that are scored alone: time and peak memory of the whole command."""

import json
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.scale import timed
from benchmarks.text import texts

LENGTH = 100  # characters in a row
LMLAB = sys.executable, "-m", "lmlab.cli"
CASES = [("fast", 20_000), ("sentences", 100_000), ("sentences", 1_000_000)]


def write_rows(path, text, count):
    starts = np.random.default_rng(0).integers(len(text) - LENGTH, size=count).tolist()
    with path.open("w") as file:
        for index, start in enumerate(starts):
            print(json.dumps({"id": index, "text": text[start : start + LENGTH]}), file=file)


def rows():
    text = next(iter(texts().values()))
    print(f"\nlmlab score --rows, on rows of {LENGTH} characters")
    with TemporaryDirectory() as folder, chdir(folder):
        Path("text.txt").write_text(text, "utf-8")
        for recipe, count in CASES:
            if not Path(recipe).exists():
                # Not in this process: after torch has used threads, a later fork would hang.
                train = "train", "text.txt", "--recipe", recipe, "--out", recipe
                subprocess.run([*LMLAB, *train], check=True, capture_output=True)
            write_rows(Path("rows.jsonl"), text, count)
            score = "score", recipe, "rows.jsonl", "--rows", "scored.parquet"
            timed(f"{recipe}, {count:,} rows", *LMLAB, *score)
