"""What every stage script does around its own work."""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from lmlab.core.errors import LabError, plain_errors
from lmlab.core.params import Params


def imported_source() -> list[Path]:
    """The lab's own files among those that this process has imported."""
    own = (m for n, m in list(sys.modules.items()) if n.startswith(("lmlab.", "stages", "__main")))
    return sorted({Path(file) for module in own if (file := getattr(module, "__file__", None))})


def refuse_edited(files: list[Path], params: Sequence[str] = ()) -> None:
    """DVC hashes a stage's inputs after it ends, so it would file this result under the edit."""
    from stages import STARTED

    edited = [str(file) for file in files if STARTED < file.stat().st_ctime <= time.time()]
    if edited or params:
        raise LabError(
            f"{', '.join([*edited, *params])} changed while this stage ran; run it again"
        )


def run(main: Callable[..., None]) -> None:
    """Call `main(params, *arguments)`, and fail if its params or code changed meanwhile."""
    with plain_errors():
        params = Params()
        main(params, *sys.argv[1:])
        refuse_edited(imported_source(), params.edited())
