"""DVC's own files, which it rewrites in place, so that an interrupted run can leave them torn.

dvc.lock is kept as text, an entry at a time: parsing and dumping all of it takes seconds.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from lmlab.core.errors import LabError
from lmlab.core.files import remove, write_text

LOCK = Path("dvc.lock")
HEAD = "schema: '2.0'\nstages:\n"
ENTRY = re.compile(r"^  ['\"]?(\S.*?)['\"]?:\n(?:(?:   .*)?\n)*", re.MULTILINE)
BUSY = "another run is at work in this lab; wait for it to end"


class LockFile:
    """Entries are written in the given order, so that the file is the same however a run went."""

    def __init__(self, order: list[str]) -> None:
        self.order = order

    @cached_property
    def entries(self) -> dict[str, str]:
        text = LOCK.read_text(encoding="utf-8", errors="ignore") if LOCK.exists() else ""
        return {match[1]: match[0] for match in ENTRY.finditer(text.rstrip() + "\n")}

    def put(self, name: str, lock: str) -> None:
        """Take the entry from the text of a lock that has no other."""
        self.entries[name] = lock.partition("\n")[2]
        self._write()

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            del self.entries[name]
        self._write()

    def mend(self) -> None:
        """A write that is cut short tears the last entry. The run cache has the lost ones."""
        if b"\n=======" in LOCK.read_bytes():
            raise LabError(f"{LOCK} has a merge conflict; take either side of it")
        self.drop(list(self.entries)[-1:])

    def _write(self) -> None:
        names = dict.fromkeys([*self.order, *self.entries])
        if self.entries:
            write_text(LOCK, HEAD + "".join(self.entries.get(name, "") for name in names))
        else:
            LOCK.unlink(missing_ok=True)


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
