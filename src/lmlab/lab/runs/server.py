"""A process that imports torch once, and then does one job after another."""

import os
import signal
import sys
from collections.abc import Buffer
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from typing import NamedTuple

JOB, OUTCOME, STACK = "job", "outcome", "stack"  # the files of a job's folder
# A process that has started threads, or CUDA, cannot be forked.
ENV = {"OPENBLAS_NUM_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1", "GOMP_SPINCOUNT": "3000"}


class Reply(NamedTuple):
    outcome: bytes  # empty if the job's process died
    status: int  # of that process
    stack: str  # where it was then


def store(blobs: dict[str, Buffer], folder: Path) -> None:
    for name, contents in blobs.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(contents)


class Server:
    def __init__(self, source: Path, blobs: Path, number: int, cwd: Path | None = None) -> None:
        """`source` holds the package, and `blobs` what jobs name by its hash.

        Servers take turns at the GPUs by their `number`.
        """
        self.blobs, self.cwd = blobs, cwd
        self.process: Popen[bytes] | None = None
        start = f"import sys; sys.path[0] = {str(source)!r}; import lmlab.lab.runs.worker as w"
        self.command = [sys.executable, "-c", f"{start}; w.serve({str(blobs)!r}, {number})"]

    def execute(self, job: bytes) -> Reply:
        if self.process is None or self.process.poll() is not None:
            self.close()
            # In a session of its own, so that Ctrl-C reaches only its owner, which then ends it.
            self.process = Popen(
                self.command,
                stdin=PIPE,
                stdout=PIPE,
                bufsize=0,
                env=os.environ | ENV,
                cwd=self.cwd,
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
            with process:  # which closes its pipes, and waits for it
                pass
