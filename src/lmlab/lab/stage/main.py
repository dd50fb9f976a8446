"""What every stage script does around its own work."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

from lmlab.core.errors import LabError, plain_errors
from lmlab.core.params import Params, Runtime, lookup
from lmlab.core.threads import set_threads
from lmlab.lab.ending import end_quietly
from lmlab.lab.stage.inputs import INPUTS, digest
from lmlab.lab.stage.record import Record, gathered
from lmlab.lab.stage.source import LAB, reachable_source
from lmlab.lab.stage.workspace import refuse_missing_text


def stage_runtime(params: Params) -> Runtime:
    """A stage's threads are a param, whatever the caller's count is."""
    runtime = params.get("runtime", Runtime)
    set_threads(runtime.threads)
    return runtime


def refuse_edits(params: Params) -> None:
    """DVC hashes a stage's inputs after it ends, so it would file this result under the edit."""
    code = [str(file) for file, source in reachable_source().items() if file.read_bytes() != source]
    if edited := code + params.edited() + INPUTS.edited():
        raise LabError(f"{', '.join(edited)} changed while this stage ran; run it again")


def _record(params: Params, fan_in: bool) -> Record:
    source, files = reachable_source(), INPUTS.close()
    record, files = gathered(files, params) if fan_in else (Record({}, {}, {}), files)
    record.params |= {path: lookup(params.tree, path) for path in params.used}
    record.inputs |= {file.as_posix(): digest(file) for file in files}
    for file, text in source.items():
        md5 = hashlib.md5(text, usedforsecurity=False)
        record.code[file.relative_to(LAB).as_posix()] = md5.hexdigest()
    return record


def run(main: Callable[..., Path | None], fan_in: bool = False) -> None:
    """Call `main(params, *arguments)`, and record what it used in the file that it returns.

    A stage that depends on a whole folder of other stages' outputs is a `fan_in`.
    """
    end_quietly()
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
