"""Ending with whatever started this process, so as not to live on and write over the next run."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from itertools import takewhile
from threading import Thread

import psutil


def die_with_parent() -> None:
    if sys.platform == "linux":
        on_parent_death = 1
        ctypes.CDLL(None).prctl(on_parent_death, signal.SIGKILL)


def die_with_dvc() -> None:
    """DVC starts a stage through a shell. Bash then becomes the stage, but dash stays between."""
    between = list(takewhile(_runs_a_stage, psutil.Process().parents()))
    if between:
        shell = between[-1]
        Thread(target=_watch, args=(shell, shell.ppid()), daemon=True).start()


def _runs_a_stage(process: psutil.Process) -> bool:
    return "DVC_STAGE" in (process.as_dict(["environ"])["environ"] or {})


def _watch(shell: psutil.Process, dvc: int) -> None:
    with suppress(psutil.NoSuchProcess):
        while shell.ppid() == dvc:  # an orphan gets a new parent
            time.sleep(0.1)
    os._exit(1)
