"""A stage's command, running as a child of this process."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil

from lmlab.core.files import Json
from lmlab.process.orphans import LAUNCHER

LOGS = Path(".dvc/tmp/logs")


class RunningStage:
    """Its output goes to a log, unless it is `alone` and so can have the terminal."""

    def __init__(self, stage: str, command: str, options: Json, alone: bool) -> None:
        self.stage, self.began = stage, time.monotonic()
        self.log = LOGS / f"{quote(stage, safe='@')}.log"
        # The commands in dvc.yaml take `python` from the PATH.
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        options["env"] |= {"PATH": path, LAUNCHER: str(os.getpid())}
        LOGS.mkdir(parents=True, exist_ok=True)
        with self.log.open("wb") as log:
            streams: Json = {} if alone else {"stdout": log, "stderr": log}
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **streams, **options)

    def last_lines(self) -> list[str]:
        return self.log.read_text(encoding="utf-8", errors="replace").splitlines()[-12:]

    def kill(self) -> None:
        """Nothing is lost by it: outputs are written atomically, and training resumes."""
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        self.process.kill()
        self.process.wait()
