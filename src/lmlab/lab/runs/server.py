"""A process that imports torch once, and then does one job after another.

This end needs only the standard library, so that a cluster can be sent it whole.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from typing import NamedTuple

JOB, OUTCOME, STACK = "job", "outcome", "stack"  # the files of a job's folder


class Reply(NamedTuple):
    outcome: bytes  # empty if the job's process died
    status: int  # of that process
    stack: str  # where it was then


class Server:
    def __init__(self, source: Path, blobs: Path, env: dict[str, str]) -> None:
        """`source` holds the package, and `blobs` the arrays that jobs name by their hashes."""
        self.blobs = blobs
        self.process: Popen[bytes] | None = None
        start = f"import sys; sys.path[0] = {str(source)!r}; import lmlab.lab.runs.worker as w"
        self.command = [sys.executable, "-c", f"{start}; w.serve({str(blobs)!r})"]
        self.env = os.environ | {"GOMP_SPINCOUNT": "3000", "OPENBLAS_NUM_THREADS": "1"} | env

    def execute(self, job: bytes) -> Reply:
        if self.process is None or self.process.poll() is not None:
            self.close()
            # In a session of its own, so that Ctrl-C reaches only its owner, which then ends it.
            self.process = Popen(
                self.command,
                stdin=PIPE,
                stdout=PIPE,
                bufsize=0,
                env=self.env,
                start_new_session=True,
            )
        process = self.process
        assert process.stdin and process.stdout
        with TemporaryDirectory(dir=self.blobs) as name:
            outcome, stack = Path(name, OUTCOME), Path(name, STACK)
            Path(name, JOB).write_bytes(job)
            stack.touch()
            with suppress(BrokenPipeError):
                process.stdin.write(os.fsencode(name) + b"\n")
            status = int(process.stdout.readline() or process.wait())
            done = outcome.read_bytes() if status == 0 and outcome.exists() else b""
            return Reply(done, status, stack.read_text(errors="replace"))

    def close(self) -> None:
        if process := self.process:
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # with all that an idea has started
            process.kill()
            process.wait()
