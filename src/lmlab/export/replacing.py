"""Which files a score may be written over: only those that an earlier score wrote."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lmlab.core.errors import LabError
from lmlab.export.page import HINT

COLUMNS = ["token", "offset", "bits", "top", "confidence"]


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1 << 14)
    return head.startswith(b"<!doctype html>") and HINT.encode() in head


def is_table(path: Path) -> bool:
    try:
        return sorted(pq.read_schema(path).names) == sorted(COLUMNS)
    except pa.ArrowException:
        return False


def refuse_foreign(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """`--html ch*.txt`, as a shell expands it, names a chapter as the page."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise LabError(f"{path} exists and is not what an earlier score wrote; give another name")
