"""What runs on a Dask worker. A lab's own source runs in a `Server`, so two labs never mix."""

import asyncio
import json
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from threading import Lock, get_ident
from typing import Any
from zipfile import ZipFile

from distributed import WorkerPlugin, get_worker

from lmlab.lab.runs.server import Reply, Server, store

RESOURCE = "lmlab "  # followed by a kind of machine, in JSON
MAX_SOURCES = 2  # whose servers a thread keeps alive

_lock = Lock()
_servers: dict[int, dict[str, Server]] = {}  # by thread, then by source, the latest last


def resource_of(machine: dict[str, str]) -> str:
    return RESOURCE + json.dumps(machine)


def _this_kind() -> bytes:
    """From another process, so that torch stays out of Dask's."""
    return subprocess.check_output([sys.executable, "-m", "lmlab.lab.runs.machine"])


class Kind(WorkerPlugin):
    """Gives each worker, now or later, a resource that is named after its kind of machine."""

    name, idempotent = "lmlab-kind", True

    async def setup(self, worker: Any) -> None:
        machine = json.loads(await asyncio.to_thread(_this_kind))
        await worker.set_resources(**{resource_of(machine): worker.state.nthreads})


def execute(job: bytes, source: str, archive: bytes, blobs: dict[str, Any]) -> Reply:
    home = Path(get_worker().local_directory, "lmlab")
    with _lock:
        (home / "empty").mkdir(parents=True, exist_ok=True)
        home.chmod(0o700)
        if not (home / source).exists():
            ZipFile(BytesIO(archive)).extractall(home / source)
        store(blobs, home)
        own = _servers.setdefault(get_ident(), {})
        number = list(_servers).index(get_ident())
    new = Server(home / source, home, number, home / "empty")  # it starts on first use
    own[source] = own.pop(source, new)
    if len(own) > MAX_SOURCES:
        own.pop(next(iter(own))).close()
    return own[source].execute(job)
