"""Time and peak memory of each kind of stage as the text grows. `make bench ONLY=scale`.

TEXTS="1 MB,100 MB JSON Lines" picks some of the texts.
`ONLY=large` times whole commands with the default recipe, on the file TEXT or else on 30 MB of a
made-up language. It sets zpaq beside them, if that is on the PATH and can hold the text.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.compressors import ZPAQ_MODEL
from lmlab import api
from lmlab.core.params import read_yaml
from lmlab.lab.catalogue import PARAMS
from lmlab.lab.pipeline.engine import read_only
from lmlab.lab.scaffold.overlay import write_params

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
# For the stages that read and split: megabytes, the suffix, and the mean words in a document.
TABLES = {
    "100 MB JSON Lines": (100, "jsonl", 500),
    "1 GB JSON Lines": (1000, "jsonl", 500),
    "100 MB Parquet": (100, "parquet", 500),
    "1 GB Parquet": (1000, "parquet", 500),
    "0.1 million short documents": (10, "jsonl", 16),
    "1 million short documents": (100, "jsonl", 16),
}
HELD_OUT = 300_000  # characters
# Run as a small parent in between, or the stage's peak would start from this process's.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""
# The demo profile, cut down to about one stage of each kind.
KEPT = {"ngrams": ["kn6-held"], "networks": ["moe", "window", "fast"]}


def _vocabulary(random, alphabet, length):
    letters = iter(random.choice(alphabet, 2_000_000).tolist())
    sizes = 1 + random.poisson(length - 1, 100_000)
    return np.array(["".join(next(letters) for _ in range(size)) for size in sizes], object)


def invent(path, megabytes, alphabet, length, gaps):
    """Words of a made-up language, as frequent as Zipf's law has them."""
    random = np.random.default_rng(0)
    words = _vocabulary(random, alphabet, length)
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            chosen = words[random.zipf(1.1, 20_000) % len(words)]
            spaced = chosen + random.choice(np.array(gaps, object), len(chosen))
            file.write("".join(spaced).encode())


def _documents(megabytes, length):
    """In batches, of which every hundredth document is a copy with a word added."""
    random = np.random.default_rng(0)
    words = pa.array(_vocabulary(random, LATIN, 5))
    urn, size = random.zipf(1.1, 1 << 20) % len(words), 0
    while size < megabytes * 1e6:
        edges = np.append(0, np.cumsum(1 + random.geometric(1 / length, 100_000 // length)))
        chosen = words.take(random.choice(urn, edges[-1]))
        texts = pc.binary_join(pa.ListArray.from_arrays(edges, chosen), " ").to_pylist()
        texts += [f"{text} again" for text in texts[::100]]
        size += sum(map(len, texts))
        yield texts


def _make_table(megabytes, suffix, length):
    api.init(".", profile="demo")
    Path("text/python.txt").unlink()
    batches, path = _documents(megabytes, length), Path(f"text/documents.{suffix}")
    if suffix == "parquet":
        with pq.ParquetWriter(path, pa.schema([("text", pa.string())])) as file:
            for texts in batches:
                file.write_table(pa.table({"text": texts}))
    else:
        with path.open("w") as file:
            file.writelines(json.dumps({"text": text}) + "\n" for each in batches for text in each)
    return ["corpus", "split"]


def _make_lab(*text):
    api.init(".", profile="demo")
    invent(Path("text/python.txt"), *text)
    demo = read_yaml(PARAMS)
    only = {f"{block}!": {n: demo[block][n] for n in names} for block, names in KEPT.items()}
    studies = demo["studies"] | {"orders": {"char": {"highest": 8}}}  # as by default
    studies["extension"] = {"moe": studies["extension"]["dense"]}
    only["networks!"] = {n: e | {"seeds": 1, "search": None} for n, e in only["networks!"].items()}
    studies["rank"] = {"moe": {}}
    for kind in ("position", "calibration", "decoding"):
        studies[kind] = {"moe": studies[kind]["char-small"]}
    del studies["collapse"], studies["angles"]  # they read no text
    write_params(PARAMS, only | {"studies!": studies, "comparisons!": {"all": ["moe", "fast"]}})
    with read_only() as pipeline:
        return pipeline.names


def timed(label, *command):
    """Gives the lines that the command prints."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], stdout=subprocess.PIPE, check=True, text=True
    )
    *lines, used = done.stdout.splitlines()
    seconds, (cpu, peak) = time.perf_counter() - began, map(float, used.split())
    print(f"  {label:24}{seconds:7.1f} s {cpu:7.1f} s of CPU {peak / 1024:7.0f} MB", flush=True)
    return lines


def _measure(stage):
    kind, *entry = stage.split("@")
    is_study = not Path(f"stages/{kind}.py").exists()
    arguments = ["stages.study", kind] if is_study else [f"stages.{kind}"]
    timed(stage, sys.executable, "-m", *arguments, *entry)


def _beside_zpaq(train, valid):
    Path("both.txt").write_text(train + valid, "utf-8")
    model = ZPAQ_MODEL.replace("x4", "x6", 1)  # in one block of up to 64 MB
    for name in ("train", "both"):
        options = "-method", model, "-threads", "1"
        timed(f"zpaq, {name}.txt", "zpaq", "add", f"{name}.zpaq", f"{name}.txt", *options)
    added = Path("both.zpaq").stat().st_size - Path("train.zpaq").stat().st_size
    print(f"  zpaq: {8 * added / len(valid):.4f} bits a character")


def large():
    given = Path(os.environ["TEXT"]).resolve() if "TEXT" in os.environ else None
    lmlab = Path(sys.executable).with_name("lmlab")
    with TemporaryDirectory() as folder, chdir(folder):
        if not given:
            invent(given := Path("text.txt"), 30, *TEXTS["1 MB"][1:])
        text = given.read_text("utf-8")
        train, valid = text[:-HELD_OUT], text[-HELD_OUT:]
        parts = {"train": train, "valid": valid, "megabyte": text[-1_000_000:], "line": valid[:80]}
        for name, part in parts.items():
            Path(f"{name}.txt").write_text(part, "utf-8")
        print(f"\n{len(text):,} characters, of which the last {HELD_OUT:,} are held out")
        timed("import torch", sys.executable, "-c", "import torch")
        timed("train", lmlab, "train", "train.txt", "--valid", "valid.txt", "--out", "model")
        for name in ("megabyte", "line", "valid"):
            lines = timed(f"score {name}.txt", lmlab, "score", "model", f"{name}.txt", "--json")
        print(f"  lmlab: {json.loads(''.join(lines))['bpc']:.4f} bits a character")
        if shutil.which("zpaq") and len(text.encode()) < 64e6:
            _beside_zpaq(train, valid)


def scale():
    for name in os.environ.get("TEXTS", ",".join(TEXTS | TABLES)).split(","):
        print(f"\n{name}", flush=True)
        with TemporaryDirectory() as folder, chdir(folder):
            for stage in _make_lab(*TEXTS[name]) if name in TEXTS else _make_table(*TABLES[name]):
                _measure(stage)
