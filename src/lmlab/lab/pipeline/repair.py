"""Putting right what an interrupted run leaves. DVC rewrites its own files in place."""

import json
from contextlib import suppress
from pathlib import Path

import psutil

from lmlab.core.errors import LabError
from lmlab.core.files import remove

BUSY = "another run is at work in this lab; wait for it to end"


def repair(dvc_tmp: Path, run_cache: Path) -> None:
    """The caller holds DVC's lock."""
    _release(dvc_tmp / "rwlock")
    for key in run_cache.glob("*/*"):
        for unfinished in key.glob(".*.tmp"):
            unfinished.unlink()
        if not any(key.iterdir()):
            key.rmdir()
    for pattern in (".dvc.lock.*.partial", "data/**/.*.partial", "reports/**/.*.partial"):
        for unfinished in list(Path().glob(pattern)):
            remove(unfinished)


def _release(rwlock: Path) -> None:
    """This file lists the outputs that a `dvc repro` is writing while it lets go of the lock."""
    with suppress(FileNotFoundError, ValueError):  # it is absent, or torn
        writers = json.loads(rwlock.read_bytes()).get("write", {}).values()
        if any(_lives(writer["pid"], rwlock.stat().st_mtime) for writer in writers):
            raise LabError(BUSY)
    rwlock.unlink(missing_ok=True)


def _lives(pid: int, at: float) -> bool:
    """Whether the process that had this number at that time still runs."""
    try:
        process = psutil.Process(pid)
        return process.create_time() <= at + 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
