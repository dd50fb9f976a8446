"""The time to a verdict, and how often an inert idea wins. `make bench ONLY=verdicts`."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.records import baseline_seconds
from lmlab import api

INERT_IDEAS = 40
# Each draws one sublayer's input weights anew, from the distribution that they had.
INERT = """
import torch

def edit(net):
    torch.rand({number})
    net.body.sublayers[{number} % 4].layer.input.reset_parameters()
"""


def _book():
    return [Path(os.environ["LMLAB_MIRROR"], "alice.txt")]


def _try(lab, *arguments):
    """The seconds of the whole command, and its results."""
    command, began = [sys.executable, "-m", "lmlab.cli", "try", "--json"], time.perf_counter()
    done = subprocess.run([*command, *arguments], cwd=lab, capture_output=True, check=True)
    return time.perf_counter() - began, [json.loads(line) for line in done.stdout.splitlines()]


def _show(title, seconds, result, baseline=None):
    share = f" (1/{baseline / seconds:.1f} of the baseline)" if baseline else ""
    found = "{verdict}, {difference:+.3f}, {seeds} seeds, {runs} runs".format(**result)
    print(f"  {title:34}{seconds:6.1f} s{share}: {found}", flush=True)


def verdicts():
    print("\nFrom `lmlab init` on Alice to the first verdict")
    for jobs in ("2", "1"):
        with TemporaryDirectory() as lab:
            began = time.perf_counter()
            api.init(lab, _book(), "minimal")
            _, [result] = _try(lab, "examples/conv.py", "-j", jobs)
            _show(f"-j {jobs}", time.perf_counter() - began, result)
    print("\nOn Tiny Shakespeare, with a margin of 0.01; the baseline takes", end=" ")
    print(f"{(baseline := baseline_seconds()):.0f} s")
    with TemporaryDirectory() as lab:
        api.init(lab, profile="minimal")
        Path(lab, "inert.py").write_text(INERT.format(number=1))
        # The first pass trains the baseline's seeds too. A comment makes each idea new.
        for title in ("with its baseline", "with the baseline cached"):
            for idea in ("examples/conv.py", "examples/cooldown.py", "inert.py"):
                Path(lab, idea).write_text(f"{Path(lab, idea).read_text()}# {title}\n")
                seconds, [result] = _try(lab, idea, "--margin", "0.01")
                _show(f"{result['name']}, {title}", seconds, result, baseline)


def inert():
    with TemporaryDirectory() as lab:
        api.init(lab, _book(), "minimal")
        files = [f"inert{number}.py" for number in range(1, INERT_IDEAS + 1)]
        for number, file in enumerate(files, 1):
            Path(lab, file).write_text(INERT.format(number=number))
        seconds, results = _try(lab, *files)
    runs, counts = sum(each["runs"] for each in results), Counter(r["verdict"] for r in results)
    print(f"\n{INERT_IDEAS} inert ideas on Alice: {dict(counts)}")
    print(f"  {runs} runs in {seconds:.0f} s: {60 * INERT_IDEAS / seconds:.1f} verdicts a minute")
