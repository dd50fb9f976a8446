"""Sharing the cores with other programs."""

import os
import sys


def spin_briefly() -> None:
    """Have torch's idle threads sleep soon. This must come before torch is imported.

    By default each spins for milliseconds while it waits for another, so that one busy core
    elsewhere makes a small network's step a hundred times slower.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def thread_limit() -> int:
    """As many as the caller allows, by `torch.set_num_threads` or by OMP_NUM_THREADS."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    asked, cores = os.environ.get("OMP_NUM_THREADS", ""), os.process_cpu_count() or 1
    return min(int(asked) or cores, cores) if asked.isdecimal() else cores


def set_threads(count: int) -> None:
    """For the rest of this process, whether or not it has imported torch yet."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
