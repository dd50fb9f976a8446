"""`lmlab repro -j 2` against `-j 1`. `make bench ONLY=parallel`."""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from lmlab import api

TARGETS = [f"score@{name}" for name in ("dense", "alibi", "learned", "sinusoidal")]


def parallel():
    seconds = {}
    for jobs in (1, 2):
        with TemporaryDirectory() as lab:
            api.init(lab)
            command = ["-m", "lmlab.cli", "repro", f"-j{jobs}", *TARGETS]
            began = time.perf_counter()
            subprocess.run([sys.executable, *command], cwd=lab, capture_output=True, check=True)
            seconds[jobs] = time.perf_counter() - began
    print(f"\nTraining and scoring {len(TARGETS)} networks from a new lab")
    print(
        f"  one job {seconds[1]:.0f} s, two jobs {seconds[2]:.0f} s: {seconds[1] / seconds[2]:.2f}x"
    )
