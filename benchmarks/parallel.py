"""Two jobs against one, with one thread a stage. `make bench ONLY=parallel`."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from lmlab import api
from lmlab.scaffold.overlay import write_params

NETWORKS = ("dense", "learned", "sinusoidal", "alibi")
TARGETS = [f"score@{name}" for name in NETWORKS]


def parallel():
    seconds = {}
    for jobs in (1, 2):
        with TemporaryDirectory() as lab:
            api.init(lab)
            write_params(Path(lab, "params.yaml"), {"runtime": {"threads": 1}})
            command = ["-m", "lmlab.cli", "repro", f"-j{jobs}", *TARGETS]
            began = time.perf_counter()
            subprocess.run([sys.executable, *command], cwd=lab, capture_output=True, check=True)
            seconds[jobs] = time.perf_counter() - began
    print(f"\nTraining and scoring {len(TARGETS)} networks from a new lab")
    print(
        f"  one job {seconds[1]:.0f} s, two jobs {seconds[2]:.0f} s: {seconds[1] / seconds[2]:.2f}x"
    )
