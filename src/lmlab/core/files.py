"""The pipeline's own files. A write leaves the whole output or none of it."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lmlab.core.errors import LabError

BLOCK = 1 << 20  # characters
MAX_JSON_BYTES = 256 << 20


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    remove(scratch)  # process numbers come round again
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file, and move it to `path` if the block succeeds."""
    with _scratch_beside(path) as scratch:
        yield scratch
        if path.is_file():
            shutil.copymode(path, scratch)
        scratch.replace(path)


def move_into(folder: Path, source: Path) -> None:
    """Entry by entry, so that the folder keeps its mode, and a shell that is in it stays there."""
    # A model folder counts as whole once it has its config.
    for entry in sorted(source.iterdir(), key=lambda entry: entry.name == "config.json"):
        entry.rename(folder / entry.name)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Like `atomic`, for a folder that fills an empty one at `path`, or replaces a full one."""
    with _scratch_beside(path) as scratch:
        scratch.mkdir()
        if path.is_dir():
            shutil.copymode(path, scratch)
        yield scratch
        if path.is_dir() and not any(path.iterdir()):
            move_into(path, scratch)
        else:
            if path.is_dir():
                shutil.rmtree(path)
            scratch.replace(path)


def refuse_existing(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LabError(f"{folder} already exists and is not an empty folder; give another name")


def refuse_foreign(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """`--html ch*.txt`, as a shell expands it, names a chapter as the page."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise LabError(f"{path} exists and is not what an earlier score wrote; give another name")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def regular(path: Path, max_bytes: float = math.inf) -> Path:
    """`path`, unless reading it would never end or would fill the memory."""
    size = path.stat().st_size
    if not path.is_file():
        raise LabError(f"{path} is not a regular file")
    if size > max_bytes:
        raise LabError(f"{path} is past the limit of {max_bytes:,} bytes")
    return path


def read_json(path: Path) -> Any:
    try:
        return json.loads(regular(path, MAX_JSON_BYTES).read_bytes())
    except (ValueError, RecursionError) as error:
        raise LabError(f"{path} is damaged: {error}") from None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stored_blocks(path: Path) -> Iterator[str]:
    """A text that the pipeline wrote, exactly."""
    with path.open(encoding="utf-8", newline="") as file:
        while block := file.read(BLOCK):
            yield block
