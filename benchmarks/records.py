"""Whole processes: the commands' start-up, and time to a given loss."""

import re
import statistics
import subprocess
import sys
import time
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import compressors
from benchmarks.harness import THREADS, race, show
from benchmarks.networks import baseline_step
from lmlab import api
from lmlab.core.files import read_json
from lmlab.core.folders import MODELS, SCORES, TRAIN, VALID
from lmlab.core.params import merge
from lmlab.lab.scaffold.overlay import write_params
from lmlab.report.plotting import BPC, GREY, Canvas, log_axis

BASELINE_STEPS = 4000
SEEDS = {"fast": 3, "best": 1}
# `best` cut short, which needs less dropout and a faster head.
SHORT_STEPS = [600, 900]
SHORT = {
    "net": {"edge_dropout": 0.1, "input_dropout": 0.03},
    "train": {
        "average": 0.1,
        "schedule": {"floor": 0.15},
        "optimizer": {"head_rate": 0.006, "weight_decay": 0.06},
    },
}
# Measured elsewhere on this split: bits per character, and seconds as a share of the baseline's.
QUOTED = {"paq8px": (1.724, 120 / 650), "the baseline": (2.19, 1)}
NANOGPT = 2.103
LABEL_OFFSETS = {"fast": (-8, -3), "best": (8, -10)}  # in points, clear of the compressors


def commands():
    def command(*arguments):
        return partial(subprocess.run, [sys.executable, *arguments], capture_output=True)

    sides = {"a bare interpreter": partial(command, "-c", "pass")}
    sides |= {f"lmlab {c}": partial(command, "-m", "lmlab.cli", c) for c in ("--help", "check")}
    print("\nStarting a command")
    for name, timing in race(sides).items():
        print(f"  {name:26}{timing.seconds * 1000:10.1f} ms")


def _stage(*arguments):
    command, began = [sys.executable, "-m", *arguments], time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, time.perf_counter() - began


def baseline_seconds():
    return BASELINE_STEPS * race({"baseline": baseline_step}, 3, 10)["baseline"].seconds


def _run(name, seed, changes=None):
    """The loss, the seconds in counting and training, and those of the whole process."""
    entry = {"seeds": 1, "train": {"seed": seed, "threads": THREADS}}
    write_params(Path("params.yaml"), {"networks": {name: merge(entry, changes or {})}})
    output, process = _stage("stages.train", name)
    _stage("stages.score", name)
    training = float(re.search(r"([\d.]+) s in training", output)[1])
    return read_json(SCORES / name / "summary.json")["bpc"], training, process


def _compressors():
    train, valid, found = TRAIN.read_bytes(), VALID.read_bytes(), compressors.installed()
    timings = race({n: partial(partial, each, train + valid) for n, each in found.items()}, 3)
    losses = {n: compressors.bits_per_character(each, train, valid) for n, each in found.items()}
    return {name: (losses[name], timings[name].seconds) for name in found}


def _sampling(name):
    return partial(api.load(MODELS / name).sample, max_tokens=1000)


def records():
    """Runs the real stages in a new lab, timing the baseline before and after."""
    before, runs = baseline_seconds(), {}
    with TemporaryDirectory() as lab, chdir(lab):
        api.init(".")
        api.repro(["tokenize@bpe1024"])
        points = _compressors()
        for name, seeds in SEEDS.items():
            each = [_run(name, seed) for seed in range(seeds)]
            runs[name] = [statistics.fmean(column) for column in zip(*each, strict=True)]
        sampling = race({name: partial(_sampling, name) for name in SEEDS}, 3)
        for steps in SHORT_STEPS:
            runs[f"best, {steps} steps"] = _run(
                "best", 0, merge(SHORT, {"train": {"steps": steps}})
            )
    baseline = (before + baseline_seconds()) / 2

    print(f"\nThe baseline's {BASELINE_STEPS:,} steps, scaled from medians of 30: {baseline:.0f} s")
    for name, (bpc, seconds) in points.items():
        print(f"  {name:16} bpc {bpc:.3f}; the whole corpus {seconds:6.2f} s")
    for name, (bpc, seconds, process) in runs.items():
        print(
            f"  {name:16} bpc {bpc:.3f}; counting and training {seconds:6.2f} s"
            f" (1/{baseline / seconds:.1f}), process {process:6.2f} s (1/{baseline / process:.1f})"
        )
    show("Sampling from them", sampling, 1000, "tokens/s")
    quoted = {f"{name} (quoted)": (bpc, share * baseline) for name, (bpc, share) in QUOTED.items()}
    shorter = [run[:2] for name, run in runs.items() if name not in SEEDS]
    _plot({name: runs[name][:2] for name in SEEDS} | points | quoted, shorter)


def _plot(points, shorter):
    canvas = Canvas(Path("build"))
    with canvas.figure("loss-against-seconds") as (axes,):
        for name, style in canvas.models(points).items():
            point, (shift, drop) = points[name][::-1], LABEL_OFFSETS.get(name, (8, -3))
            axes.plot(*point, markersize=8, **style)
            if name == "best":
                losses, seconds = zip(*shorter, points[name], strict=True)
                axes.plot(seconds, losses, marker=".", color=style["color"])
            side = "right" if shift < 0 else "left"
            axes.annotate(name, point, (shift, drop), textcoords="offset points", ha=side)
        axes.axhline(NANOGPT, color=GREY, ls=":", label="nanoGPT on a GPU")
        log_axis(axes.xaxis)
        axes.set(xlabel="seconds of training or compressing", ylabel=BPC)
        axes.margins(x=0.1, y=0.15)
        axes.set_xlim(right=60 * max(seconds for _, seconds in points.values()))
        axes.legend(loc="lower left")
    print("  The plot is build/loss-against-seconds.png")
