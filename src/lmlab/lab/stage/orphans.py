"""Ending with whatever started this process, so as not to live on and write over the next run."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from threading import Thread

import psutil

LAUNCHER = "LMLAB_DVC_PID"  # the variable with the number of the process that runs the pipeline


def die_with_parent() -> None:
    if sys.platform == "linux":
        on_parent_death = 1
        ctypes.CDLL(None).prctl(on_parent_death, signal.SIGKILL)


def die_with_launcher() -> None:
    """End this stage when the DVC or the torchrun that started it is gone."""
    if os.environ.keys() & {"DVC_STAGE", "TORCHELASTIC_RUN_ID"}:
        die_with_parent()
    if stage := os.environ.get("DVC_STAGE"):
        # DVC need not be the parent: dash, unlike bash, stays in between, and so does torchrun.
        # Its number is handed down, since it may be gone before torchrun's processes start.
        dvc = int(os.environ.setdefault(LAUNCHER, str(_launcher_of(stage))))
        if dvc != os.getppid() or sys.platform != "linux":
            Thread(target=_watch, args=(dvc,), daemon=True).start()


def _launcher_of(stage: str) -> int:
    """The nearest ancestor that is not itself a part of the stage."""
    for process in psutil.Process().parents():
        if (process.as_dict(["environ"])["environ"] or {}).get("DVC_STAGE") != stage:
            return process.pid
    return os.getppid()


def _watch(ancestor: int) -> None:
    with suppress(psutil.NoSuchProcess):
        while any(process.pid == ancestor for process in psutil.Process().parents()):
            time.sleep(0.25)
    with suppress(OSError):  # whoever read this may be gone too
        os.write(2, b"error: the DVC that started this stage has ended\n")
    os._exit(1)
