"""One script per kind of stage, run as `python -m stages.NAME`."""

import sys
from pathlib import Path

# A queued experiment runs in a copy of the lab, and must import that copy's source.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))

import lmlab.core.stage  # noqa: F401  (first, since it notes the source as it stands)
from lmlab.core.threads import spin_briefly

spin_briefly()
