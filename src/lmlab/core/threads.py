"""Sharing the cores with other programs."""

import math
import os
import sys
from pathlib import Path


def spin_briefly() -> None:
    """Have torch's idle threads sleep soon. This must come before torch is imported.

    By default each spins for milliseconds while it waits for another, so that one busy core
    elsewhere makes a small network's step a hundred times slower.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def _quota() -> float:
    """The cores' worth of time that a container allows."""
    limits = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limits.read_text().split() if limits.exists() else ("max", "")
    return math.inf if quota == "max" else math.ceil(int(quota) / int(period))


def thread_limit() -> int:
    """As many as the caller allows, by `torch.set_num_threads` or by OMP_NUM_THREADS."""
    asked, cores = os.environ.get("OMP_NUM_THREADS", ""), os.process_cpu_count() or 1
    allowed = min(int(asked) or cores, cores) if asked.isdecimal() else cores
    if torch := sys.modules.get("torch"):
        allowed = torch.get_num_threads()
    return int(min(allowed, _quota()))


def set_threads(count: int) -> None:
    """For the rest of this process, whether or not it has imported torch yet."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
