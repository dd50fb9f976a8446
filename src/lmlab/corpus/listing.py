"""Which files are the corpus: none that DVC would not notice an edit of."""

import os
import re
from pathlib import Path

from lmlab.core.errors import LabError

NOT_TEXT = (".*", "*.dvc", "*.partial", "__pycache__")  # hidden, DVC's own, or in .dvcignore


def _natural(path: Path) -> tuple[list[int | str], str]:
    """A key that puts chapter 2 before chapter 10."""
    parts = re.split("([0-9]+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def list_files(path: Path) -> list[Path]:
    """The file at `path`, or the files below it in order of name."""
    if not path.exists():
        raise LabError(f"{path} does not exist")
    if path.name in ("dvc.yaml", "dvc.lock"):
        raise LabError(f"{path} belongs to a DVC pipeline, which cannot be among the texts")
    if os.fsencode(path.name).decode(errors="replace") != path.name:
        raise LabError(f"the name of {str(path)!r} is not UTF-8, which DVC needs; rename it")
    if not path.is_dir():
        return [path]
    entries = [entry for entry in path.iterdir() if not any(map(entry.match, NOT_TEXT))]
    for entry in entries:
        if entry.is_symlink() and entry.is_dir():
            raise LabError(f"{entry} is a link, and DVC would miss edits in it; use its folder")
    return [file for entry in sorted(entries, key=_natural) for file in list_files(entry)]
