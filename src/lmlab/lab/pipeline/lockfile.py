"""dvc.lock as text, an entry at a time: parsing and dumping all of it takes seconds."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import write_text

LOCK = Path("dvc.lock")
HEAD = "schema: '2.0'\nstages:\n"
ENTRY = re.compile(r"^  ['\"]?(\S.*?)['\"]?:\n(?:(?:   .*)?\n)*", re.MULTILINE)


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
