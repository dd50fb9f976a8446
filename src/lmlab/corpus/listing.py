"""The files in a folder of texts: none that git ignores, and none whose edits DVC would miss."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from lmlab.core.errors import LabError

UNSEEN = (".*", "*.dvc", "*.partial", "__pycache__")  # hidden, or made by the lab's own tools
BACKUPS = ("*~", "#*#", "~$*", "*.bak", "*.orig", "*.swp", "*.tmp")
LITTER = (*BACKUPS, "Thumbs.db", "desktop.ini", "__MACOSX")
GIT, DVC = ".gitignore", ".dvcignore"

Rules = list[tuple[Path, GitIgnoreSpec]]  # each ignore file and what it says, outermost first
Found = dict[Path, str]  # each file, and why it is left out; "" if it is not


def _natural(path: Path) -> tuple[list[int | str], str]:
    """A key that puts chapter 2 before chapter 10."""
    parts = re.split("([0-9]+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _rules(files: list[Path]) -> Rules:
    texts = {file: file.read_text("utf-8-sig", "replace") for file in files if file.is_file()}
    try:
        return [(file, GitIgnoreSpec.from_lines(text.splitlines())) for file, text in texts.items()]
    except ValueError as error:
        raise LabError(f"cannot follow {', '.join(map(str, texts))}: {error}") from None


def _above(folder: Path) -> list[Path]:
    """The folders from the top of the git checkout down to this one's parent."""
    line = [folder, *folder.parents]
    top = next((index for index, each in enumerate(line) if (each / ".git").exists()), 0)
    return line[top:0:-1]


def _ignored(path: Path, rules: Rules, kind: str) -> bool:
    """The innermost ignore file that mentions a path decides."""
    for file, spec in reversed(rules):
        if file.name == kind:
            name = path.relative_to(file.parent).as_posix()
            name += "/" if path.is_dir() else ""
            if (ignored := spec.check_file(name).include) is not None:
                return ignored
    return False


def _why_left_out(path: Path, rules: Rules) -> str:
    if any(map(path.match, LITTER)):
        return "backups and system files"
    if _ignored(path, rules, DVC):
        return "ignored by DVC"
    # `dvc add` has git ignore a file, and leaves a pointer in its place.
    if _ignored(path, rules, GIT) and not path.with_name(f"{path.name}.dvc").exists():
        return "ignored by git"
    return ""


def _check(path: Path) -> None:
    if not path.exists():
        raise LabError(f"{path} does not exist")
    if not (path.is_file() or path.is_dir()):
        raise LabError(f"{path} is a pipe or a device, which cannot be among the texts")
    if path.name in ("dvc.yaml", "dvc.lock"):
        raise LabError(f"{path} belongs to a DVC pipeline, which cannot be among the texts")
    if os.fsencode(path.name).decode(errors="replace") != path.name:
        raise LabError(f"the name of {str(path)!r} is not UTF-8, which DVC needs; rename it")


def _walk(
    path: Path, real: Path, rules: Rules, kinds: tuple[str, ...]
) -> Iterator[tuple[Path, str]]:
    """`real` is `path` in full, as the rules need it."""
    _check(path)
    if path.is_file():
        yield path, ""
        return
    rules = rules + _rules([real / kind for kind in kinds])
    for entry in sorted(path.iterdir(), key=_natural):
        if any(map(entry.match, UNSEEN)):
            continue
        if reason := _why_left_out(real / entry.name, rules):
            yield entry, reason
        elif entry.is_symlink() and entry.is_dir():
            raise LabError(f"{entry} is a link, and DVC would miss edits in it; use its folder")
        else:
            yield from _walk(entry, real / entry.name, rules, kinds)


def survey(path: Path, outer: str = DVC) -> Found:
    """The file at `path`, or the files below it in order of name.

    Ignore files inside the folder count, and of those above it the kind named by `outer`.
    """
    real = path.resolve()
    rules = _rules([folder / outer for folder in _above(real)])
    found = dict(_walk(path, real, rules, (GIT, DVC)))
    if all(found.values()):  # a folder that git ignores whole is data, and was asked for by name
        rules = [(file, spec) for file, spec in rules if file.name == DVC]
        found = dict(_walk(path, real, rules, (DVC,)))
    return found


def list_files(path: Path) -> list[Path]:
    return [file for file, reason in survey(path).items() if not reason]


def refuse_inner_projects(path: Path, files: list[Path]) -> None:
    """DVC does not look into a folder that has a .dvc of its own."""
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(path)}
    if inner := sorted(folder for folder in folders if (folder / ".dvc").exists()):
        raise LabError(f"{inner[0]} has a .dvc of its own, so DVC would miss edits in it")
