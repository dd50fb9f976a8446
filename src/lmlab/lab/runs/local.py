"""This machine's cores and GPUs, as workers."""

from collections.abc import Buffer
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Semaphore, local

import psutil

from lmlab.core.threads import thread_limit
from lmlab.lab.runs.machine import this_machine
from lmlab.lab.runs.server import Reply, Server, store
from lmlab.lab.stage.source import PACKAGE

WORKER_BYTES = 1 << 30


def _free_memory() -> int:
    """A container may allow less than the machine has."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    free: int = psutil.virtual_memory().available
    return free if allowed == "max" else min(free, int(allowed))


class LocalWorkers:
    """Each thread that calls `execute` gets a server of its own."""

    is_local = True

    def __init__(self, jobs: int | None) -> None:
        self.machine = this_machine()
        self.cores = jobs or thread_limit()
        self.capacity = jobs or max(min(self.cores, _free_memory() // WORKER_BYTES), 1)
        self._free, self._turn, self._own = Semaphore(self.cores), Lock(), local()
        self._scratch = TemporaryDirectory(prefix="lmlab-", ignore_cleanup_errors=True)
        self._servers: list[Server] = []

    def execute(self, job: bytes, blobs: dict[str, Buffer], threads: int) -> Reply:
        folder = Path(self._scratch.name)
        with ExitStack() as cores:
            with self._turn:  # one takes all its cores at a time, or two might each hold half
                for _ in range(min(threads, self.cores)):
                    cores.enter_context(self._free)
                store(blobs, folder)
                if not hasattr(self._own, "server"):
                    self._own.server = Server(PACKAGE.parent, folder, len(self._servers))
                    self._servers.append(self._own.server)
            return self._own.server.execute(job)

    def slots(self) -> int:
        return self.capacity

    def close(self) -> None:
        self._scratch.cleanup()  # first, so that no further job can start
        for server in self._servers:
            server.close()
