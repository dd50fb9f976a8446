"""A stage's commands, running as children of this process."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen
from urllib.parse import quote

import psutil

from lmlab.core.files import Json, write_text
from lmlab.lab.stage.orphans import LAUNCHER

LOGS = Path(".dvc/tmp/logs")


class RunningStage:
    """Its output goes to a log, unless it is `alone` and so can have the terminal."""

    def __init__(self, stage: str, commands: list[str], options: Json, alone: bool) -> None:
        self.stage, self.began, self.alone = stage, time.monotonic(), alone
        self.commands, self.options = commands, options
        self.log = LOGS / f"{quote(stage, safe='@')}.log"
        # The commands in dvc.yaml take `python` from the PATH.
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        options["env"] |= {"PATH": path, LAUNCHER: str(os.getpid())}
        write_text(self.log, "")
        self._start_next()

    def _start_next(self) -> None:
        with self.log.open("ab") as log:
            streams: Json = {} if self.alone else {"stdout": log, "stderr": log}
            command = self.commands.pop(0)
            self.process = Popen(command, stdin=DEVNULL, **streams, **self.options)

    def has_ended(self) -> bool:
        """As in DVC, each command has its own shell, and the first failure ends the stage."""
        if self.process.poll() == 0 and self.commands:
            self._start_next()
        return self.process.returncode is not None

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
