"""The lab's files that a stage really reads, whatever dvc.yaml says of it."""

import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy from lmlab.corpus.listing import list_files

CODE = (".py", ".pyc")


def md5(file: Path) -> str:
    """DVC's hash, so that a check can take it from DVC's memory of the files that it has seen."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def digest(path: Path, of_file: Callable[[Path], str] = md5) -> str | None:
    """Of a file, or of the names and the contents of a folder of texts, if it is there."""
    if not path.is_dir():
        return of_file(path) if path.exists() else None
    listing = [(file.relative_to(path).as_posix(), of_file(file)) for file in list_files(path)]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _stamps(path: Path) -> dict[Path, tuple[int, int]]:
    files = list_files(path) if path.is_dir() else filter(Path.is_file, [path])
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}


class Inputs:
    """Python reports each file that it opens. A library that opens its own needs `add`."""

    def __init__(self) -> None:
        self._read: dict[Path, dict[Path, tuple[int, int]]] = {}
        self._files: set[Path] = set()
        self._ignored: set[Path] = set()
        self._listening = False

    def listen(self) -> None:
        self._lab, self._listening = Path.cwd(), True
        sys.addaudithook(self._hear)

    def close(self) -> list[Path]:
        """Stop listening, as a hook cannot be removed, and give what was read."""
        self._listening = False
        return self._paths()

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._listening:
            return
        if event == "os.rename" and (path := self._in_lab(arguments[1])):
            self._ignored.add(path)
        elif event == "open" and (path := self._in_lab(arguments[0])):
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._ignored.add(path)
            elif path.suffix not in CODE and path.is_file():
                self.add(path)

    def _in_lab(self, name: Any) -> Path | None:
        """Hidden files are scratch files, checkpoints or the installed packages."""
        if isinstance(name, int):
            return None
        path = Path(os.fsdecode(name)).absolute()
        installed = Path(sys.prefix) != self._lab and Path(sys.prefix).is_relative_to(self._lab)
        if not path.is_relative_to(self._lab) or (installed and path.is_relative_to(sys.prefix)):
            return None
        path = path.relative_to(self._lab)
        return None if any(part.startswith(".") for part in path.parts) else path

    def ignore(self, path: Path) -> None:
        self._ignored.add(path)

    def add(self, path: Path) -> None:
        """A file, or a folder with the texts that it holds."""
        if path not in self._files:
            self._read[path] = _stamps(path)
            self._files.update(self._read[path])

    def _paths(self) -> list[Path]:
        """Less what is ignored, and what the stage wrote itself."""
        return [p for p in self._read if self._ignored.isdisjoint([p, *p.parents])]

    def edited(self) -> list[str]:
        changes = (self._read[path].items() ^ _stamps(path).items() for path in self._paths())
        return sorted({str(file) for change in changes for file, _ in change})


INPUTS = Inputs()
