"""What DVC cannot be trusted with in the folder of texts."""

import os
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.params import Params, lookup


def _texts(params: Params, lab: Path) -> list[Path]:
    top = lab / str(lookup(params.tree, "corpus.path") or "text")
    return sorted([top, *top.rglob("*")])


def refuse_pipes(params: Params) -> None:
    """DVC would wait for ever to hash one."""
    for path in _texts(params, Path()):
        if path.is_fifo() or path.is_char_device():
            raise LabError(f"{path} is a pipe or a device, which cannot be among the texts")


def refuse_missing_text(params: Params) -> None:
    """`dvc exp run --temp` and the queue run in a copy, with only what git or DVC tracks."""
    workspace = Path(os.environ.get("DVC_ROOT", "")).resolve()
    if not Path.cwd().is_relative_to(workspace / ".dvc"):
        return
    files = (f for f in _texts(params, workspace) if f.is_file() and f.is_relative_to(workspace))
    for file in (file.relative_to(workspace) for file in files):
        if not file.exists() and not any(part.startswith(".") for part in file.parts):
            raise LabError(
                f"this experiment would run without {file}, which neither git nor DVC tracks; "
                f"`git add` it, or pass `--copy-paths {file}`"
            )
