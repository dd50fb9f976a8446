"""A Dask cluster, as workers. They share no folder with the lab, so they are sent its files."""

import asyncio
import gc
import json
import logging
import sys
import time
import warnings
from collections import Counter
from collections.abc import Buffer
from concurrent.futures import CancelledError
from contextlib import ExitStack
from hashlib import sha256
from importlib.util import find_spec
from io import BytesIO
from threading import Lock
from typing import Any
from urllib.parse import urlsplit
from zipfile import ZipFile, ZipInfo

from pydantic import PositiveInt
lazy import distributed

from lmlab.core.errors import LabError
from lmlab.core.params import parse
from lmlab.core.threads import thread_limit
from lmlab.lab.runs.server import Reply
from lmlab.lab.stage.source import PACKAGE
lazy from lmlab.lab.runs import remote
lazy from lmlab.lab.runs.machine import LIBRARIES, Machine, this_machine

TIMEOUT = 6  # seconds, for the scheduler to answer
MAX_IN_FLIGHT = 512  # runs; each holds a thread and an open file here
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _connect(address: str) -> Any:
    """TLS is as Dask's own config says."""
    if not find_spec("distributed"):
        raise LabError("a cluster needs Dask; install lmlab's `cluster` extra, or `distributed`")
    warnings.filterwarnings("ignore", module="distributed")  # of versions, which we check ourselves
    try:
        connect = distributed.Client  # importing it sets its loggers' levels
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        return connect(address, timeout=TIMEOUT, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200] or f"nothing came in {TIMEOUT} s"
    gc.collect()  # a half-made client cannot close once Python is on its way out
    raise LabError(f"no Dask scheduler answers at {address}: {reason}")


def _archive() -> bytes:
    """The package, with the same bytes for the same source."""
    with ZipFile(contents := BytesIO(), "w") as archive:
        for file in sorted(PACKAGE.glob("**/[!.]*.py")):
            name = file.relative_to(PACKAGE.parent).as_posix()
            archive.writestr(ZipInfo(name), file.read_bytes())
    return contents.getvalue()


def _described(machine: Machine) -> str:
    return ", ".join(f"{key} {value}" for key, value in machine.items() if value)


class ClusterWorkers:
    """All runs go to one kind of machine, so that no verdict owes anything to a processor."""

    is_local, capacity = False, MAX_IN_FLIGHT

    def __init__(self, address: str) -> None:
        self.address, self.client = address, _connect(address)
        self._sent: dict[str, Any] = {}
        self._lock, self._slots = Lock(), (0.0, 0)
        with ExitStack() as on_error:
            on_error.callback(self.close)
            try:
                self.client.register_plugin(remote.Kind())
            except ImportError as error:
                raise LabError(f"the scheduler and its workers need lmlab: {error}") from None
            self.machine = self._choose_kind()
            on_error.pop_all()
        self._resource, self._source = remote.resource_of(self.machine), _archive()

    def _kinds(self) -> Counter[str]:
        """How many runs each kind of machine can take at once."""
        kinds = Counter[str]()
        for worker in self.client.scheduler_info(n_workers=-1)["workers"].values():
            kinds.update(worker["resources"])
        return Counter({name: n for name, n in kinds.items() if name.startswith(remote.RESOURCE)})

    def _choose_kind(self) -> Machine:
        """The commonest among those that have this machine's libraries."""
        if not self._kinds():
            print(f"Waiting for a worker to join {self.address}.", file=sys.stderr)
        while not (kinds := self._kinds()):
            time.sleep(0.2)
        own, found = this_machine(), kinds.most_common()
        machines = [json.loads(name.removeprefix(remote.RESOURCE)) for name, _ in found]
        usable = [each for each in machines if all(each.get(k) == own[k] for k in LIBRARIES)]
        if not usable:
            theirs = _described(machines[0])
            raise LabError(f"the workers have {theirs}, but this machine has {_described(own)}")
        for other in (each for each in machines if each != usable[0]):
            print(f"Workers with {_described(other)} are left out.", file=sys.stderr)
        if usable[0] != own:
            print(
                f"The runs go to another kind of machine: {_described(usable[0])}.", file=sys.stderr
            )
        return usable[0]

    def slots(self) -> int:
        if time.monotonic() > self._slots[0] + 2:
            self._slots = time.monotonic(), self._kinds()[self._resource]
        return self._slots[1]

    def _blob(self, name: str, contents: Buffer) -> Any:
        """As a task, so that the scheduler can hand it out again when a worker is lost."""
        with self._lock:
            if name not in self._sent:
                self._sent[name] = self.client.submit(bytes, bytes(contents), key=f"blob-{name}")
        return self._sent[name]

    def execute(self, job: bytes, blobs: dict[str, Buffer], threads: int) -> Reply:
        source = sha256(self._source).hexdigest()
        sent = {name: self._blob(name, contents) for name, contents in blobs.items()}
        arguments = job, source, self._blob(source, self._source), sent
        try:
            resources = {self._resource: 1}
            return self.client.submit(
                remote.execute, *arguments, pure=False, resources=resources
            ).result()
        except distributed.KilledWorker:
            return Reply(b"", -9, "")
        except (CancelledError, OSError) as error:
            raise LabError(f"the scheduler at {self.address} is gone: {error}") from None

    def close(self) -> None:
        self.client.close()


def join_cluster(address: str, jobs: int | None = None, host: str | None = None) -> None:
    """Be a worker until the scheduler ends. Whoever can reach a worker's port can run code there.

    So without TLS it listens only on loopback, unless a `host` is given.
    """
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    if parts.hostname in LOOPBACK:
        host = host or "127.0.0.1"
    elif parts.scheme != "tls" and not host:
        raise LabError(
            f"to work for {address}, this would listen beyond loopback without TLS; "
            "use a tls:// address, or give --host if you trust everyone on that network"
        )
    _connect(address).close()
    threads = parse(PositiveInt | None, jobs, "jobs") or thread_limit()

    async def work() -> None:
        options: Any = {"host": host, "protocol": parts.scheme, "dashboard_address": "127.0.0.1:0"}
        async with distributed.Worker(
            address, nthreads=threads, memory_limit=0, **options
        ) as worker:
            print(f"Working for {address} at {worker.address}, {threads} at a time.", flush=True)
            await worker.finished()

    asyncio.run(work())
