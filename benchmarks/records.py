"""Whole processes: the commands' start-up, and time to a given loss."""

import os
import re
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import race
from benchmarks.networks import baseline_step
from lmlab.core.files import read_json
from lmlab.core.params import Params
from lmlab.plotting import BPC, GREY, Canvas, log_axis

BASELINE_STEPS = 4000
TIMED = ["fast", "fast-1", "fast-2", "char-small", "dense", "best"]
PUBLISHED = {"the baseline": 2.19, "nanoGPT": 2.118}  # bpc_windows on Tiny Shakespeare


def commands():
    def command(*arguments):
        return partial(subprocess.run, [sys.executable, *arguments], capture_output=True)

    sides = {"a bare interpreter": partial(command, "-c", "pass")}
    sides |= {f"lmlab {c}": partial(command, "-m", "lmlab.cli", c) for c in ("--help", "check")}
    print("\nStarting a command")
    for name, timing in race(sides).items():
        print(f"  {name:26}{timing.seconds * 1000:10.1f} ms")


def _stage(lab, *arguments):
    env, began = os.environ | {"PYTHONPATH": str(Path.cwd())}, time.perf_counter()
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=lab, env=env, capture_output=True, text=True, check=True)
    return done.stdout, time.perf_counter() - began


def _baseline_seconds():
    return BASELINE_STEPS * race({"baseline": baseline_step}, 3, 10)["baseline"].seconds


def records():
    """Runs the real stages in a scratch folder, timing the baseline before and after."""
    before, rows = _baseline_seconds(), {}
    with TemporaryDirectory() as lab:
        shutil.copy("params.yaml", lab)
        shutil.copytree("text", Path(lab, "text"))
        _stage(lab, "stages.corpus")
        _stage(lab, "stages.split")
        for name in Params().names("tokenizers"):
            _stage(lab, "stages.tokenize", name)
        for name in TIMED:
            output, process = _stage(lab, "stages.train", name)
            _stage(lab, "stages.score", name)
            steps = float(re.search(r"([\d.]+) s in training steps", output)[1])
            rows[name] = steps, process, read_json(Path(lab, "data/scores", name, "summary.json"))
    baseline = (before + _baseline_seconds()) / 2

    print(f"\nThe baseline's {BASELINE_STEPS:,} steps, scaled from medians of 30: {baseline:.0f} s")
    for name, (steps, process, score) in rows.items():
        print(
            f"  {name:12} bpc {score['bpc']:.3f}, windows {score['bpc_windows']:.3f};"
            f" steps {steps:6.2f} s (1/{baseline / steps:.1f}),"
            f" process {process:6.2f} s (1/{baseline / process:.1f}),"
            f" {score['size']['flops'] / steps / 1e9:.0f} GFLOP/s"
        )
    _plot(
        {
            name: (row[0], row[2]["bpc_windows"])
            for name, row in rows.items()
            if "fast-" not in name
        },
        baseline,
    )


def _plot(points, baseline):
    Path("build").mkdir(exist_ok=True)
    canvas = Canvas(Path("build"))
    with canvas.figure("loss-against-seconds") as (axes,):
        labelled = points | {
            "the baseline\n(published loss)": (baseline, PUBLISHED["the baseline"])
        }
        for name, style in canvas.models(labelled).items():
            axes.plot(*labelled[name], markersize=8, **style)
            axes.annotate(name, labelled[name], (0, 7), textcoords="offset points", ha="center")
        axes.axhline(PUBLISHED["nanoGPT"], color=GREY, ls=":", label="nanoGPT on a GPU")
        log_axis(axes.xaxis)
        axes.set(xlabel="seconds of training steps", ylabel=f"{BPC}, disjoint windows")
        axes.margins(0.15)
        axes.legend(loc="lower left")
    print("  The plot is build/loss-against-seconds.png")
