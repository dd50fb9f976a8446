"""One script per kind of stage, run as `python -m stages.NAME`."""

import sys
import time
from pathlib import Path

STARTED = time.time()

# A queued experiment runs in a copy of the lab, and must import that copy's source.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))
