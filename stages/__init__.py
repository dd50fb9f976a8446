"""One script per kind of stage, run as `python -m stages.NAME`."""

import sys
from pathlib import Path

# A queued experiment runs in a copy of the lab, and must import that copy's source.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))

from lmlab.core.threads import spin_briefly
from lmlab.lab.stage.orphans import die_with_launcher

die_with_launcher()  # now, since a stage's imports take seconds
spin_briefly()

import lmlab.lab.stage.source  # noqa: E402, F401  (it notes the source as it stands)
