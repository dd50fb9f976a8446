"""What every stage script does around its own work."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

from lmlab.core.errors import LabError, plain_errors
from lmlab.core.params import Params, lookup
from lmlab.process.fan_in import gathered
from lmlab.process.inputs import INPUTS, digest
from lmlab.process.record import Record
from lmlab.process.workspace import refuse_missing_text

# `stages` imports this module before a stage's own, so this is the code as the stage imports it.
_PROCESS = Path(__file__).resolve().parent
_LAB = _PROCESS.parents[2]
_FOLDERS = _PROCESS.parent, _LAB / "stages"
_SOURCE = {file: file.read_bytes() for folder in _FOLDERS for file in folder.rglob("[!.]*.py")}


def imported_source() -> dict[Path, bytes]:
    """The lab's own files that this process has imported, less those that change no result."""
    imported = {vars(module).get("__file__") for module in list(sys.modules.values()) if module}
    files = (file for file in sorted(_SOURCE) if str(file) in imported)
    return {f: _SOURCE[f] for f in files if f.parent != _PROCESS and f.name != "__init__.py"}


def refuse_edits(params: Params) -> None:
    """DVC hashes a stage's inputs after it ends, so it would file this result under the edit."""
    code = [str(file) for file, source in imported_source().items() if file.read_bytes() != source]
    if edited := code + params.edited() + INPUTS.edited():
        raise LabError(f"{', '.join(edited)} changed while this stage ran; run it again")


def _record(params: Params, fan_in: bool) -> Record:
    source, files = imported_source(), INPUTS.close()
    record, files = gathered(files, params) if fan_in else (Record({}, {}, {}), files)
    record.params |= {path: lookup(params.tree, path) for path in params.used}
    record.inputs |= {file.as_posix(): digest(file) for file in files}
    for file, text in source.items():
        md5 = hashlib.md5(text, usedforsecurity=False)
        record.code[file.relative_to(_LAB).as_posix()] = md5.hexdigest()
    return record


def run(main: Callable[..., Path | None], fan_in: bool = False) -> None:
    """Call `main(params, *arguments)`, and record what it used in the file that it returns.

    A stage that depends on a whole folder of other stages' outputs is a `fan_in`.
    """
    with plain_errors():
        params = Params()
        refuse_missing_text(params)
        INPUTS.ignore(params.path)  # only the keys that it asks for count
        INPUTS.listen()
        path = main(params, *sys.argv[1:])
        record = _record(params, fan_in)
        refuse_edits(params)  # after the hashing, so that the hashes are of what was read
        if path:
            record.write(path)
