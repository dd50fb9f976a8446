"""An experiment in a copy of the lab must have all of the lab's text."""

import os
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.params import Params, lookup


def refuse_missing_text(params: Params) -> None:
    """`dvc exp run --temp` and the queue copy only what git or DVC tracks."""
    workspace = Path(os.environ.get("DVC_ROOT", "")).resolve()
    if not Path.cwd().is_relative_to(workspace / ".dvc"):
        return
    top = workspace / str(lookup(params.tree, "corpus.path") or "text")
    files = (file for file in top.rglob("*") if file.is_file() and file.is_relative_to(workspace))
    for file in sorted(file.relative_to(workspace) for file in files):
        if not file.exists() and not any(part.startswith(".") for part in file.parts):
            raise LabError(
                f"this experiment would run without {file}, which neither git nor DVC tracks; "
                f"`git add` it, or pass `--copy-paths {file}`"
            )
