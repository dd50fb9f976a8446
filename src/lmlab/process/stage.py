"""What every stage script does around its own work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lmlab.core.errors import LabError, plain_errors
from lmlab.core.params import Params
from lmlab.process.workspace import refuse_missing_text

# `stages` imports this module before a stage's own, so this is the code as the stage imports it.
_PACKAGE = Path(__file__).resolve().parents[1]
_FOLDERS = _PACKAGE, _PACKAGE.parents[1] / "stages"
_SOURCE = {file: file.read_bytes() for folder in _FOLDERS for file in folder.rglob("*.py")}


def imported_source() -> dict[Path, bytes]:
    """The lab's own files that this process has imported."""
    imported = {vars(module).get("__file__") for module in list(sys.modules.values()) if module}
    return {file: _SOURCE[file] for file in sorted(_SOURCE) if str(file) in imported}


def _refuse(edited: list[str]) -> None:
    # DVC hashes a stage's inputs after it ends, so it would file this result under the edit.
    if edited:
        raise LabError(f"{', '.join(edited)} changed while this stage ran; run it again")


def refuse_edits(params: Params) -> None:
    code = [str(file) for file, source in imported_source().items() if file.read_bytes() != source]
    _refuse(code + params.edited())


@contextmanager
def watching(list_files: Callable[[], list[Path]]) -> Iterator[None]:
    """Fail if a file is edited, added or removed while the block runs."""

    def stamps() -> set[tuple[str, int, int]]:
        return {(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in list_files()}

    before = stamps()
    yield
    _refuse(sorted({name for name, *_ in before ^ stamps()}))


def run(main: Callable[..., None]) -> None:
    """Call `main(params, *arguments)`, and fail if its params or code changed meanwhile."""
    with plain_errors():
        params = Params()
        refuse_missing_text(params)
        main(params, *sys.argv[1:])
        refuse_edits(params)
