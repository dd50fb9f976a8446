"""Runs on demand: from the cache, or else from whichever worker is free."""

import pickle
import re
import signal
from collections.abc import Buffer, Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from hashlib import sha256
from io import BytesIO
from threading import Lock
from typing import Any, Protocol, Self

from lmlab.core.errors import Aborted, Failure, LabError
from lmlab.core.folders import CHECKPOINTS
from lmlab.experiments.jobs import Scored, Text
from lmlab.lab.runs.cache import Reads, RunCache, run_key, score_key
from lmlab.lab.runs.local import LocalWorkers
from lmlab.lab.runs.machine import Machine
from lmlab.lab.runs.progress import Progress
from lmlab.lab.runs.server import Reply
from lmlab.lab.runs.worker import STALLS_A_RUN, Job, Outcome
from lmlab.training.run import Result, Run
lazy from lmlab.lab.runs.cluster import ClusterWorkers

KILLED, ATTEMPTS = (-9, -15), 3  # by others, which is no fault of the run until it keeps happening


class Workers(Protocol):
    capacity: int  # jobs to hand over at once
    is_local: bool
    machine: Machine

    def execute(self, job: bytes, blobs: dict[str, Buffer], threads: int) -> Reply: ...
    def slots(self) -> int: ...
    def close(self) -> None: ...


class _Pickler(pickle.Pickler):
    """Leaves out the training tokens and an idea's files, which a worker needs only once."""

    def __init__(self, job: Job) -> None:
        super().__init__(contents := BytesIO())
        sources = job.run.idea.sources.values() if job.run.idea else []
        self.apart = {id(job.run.data.train), *(id(source.text) for source in sources)}
        self.apart |= {id(job.run.data.seen.hashes)} if job.run.data.seen else set()
        self.blobs: dict[str, Buffer] = {}
        self.dump(job)
        self.contents = contents.getvalue()

    def persistent_id(self, obj: Any) -> tuple[str, str | None] | None:
        if id(obj) not in self.apart:
            return None
        self.blobs[name := sha256(obj).hexdigest()] = obj
        return name, None if isinstance(obj, bytes) else obj.dtype.str


def _death(reply: Reply, job: Job) -> Aborted:
    if reply.stack.startswith("Timeout") and job.timeout:
        cause = (
            f"it called no module for {job.timeout:g} s, or ran for over "
            f"{STALLS_A_RUN * job.timeout:g} s; if it needs longer, raise --timeout"
        )
    elif reply.status in KILLED:
        cause = f"its process was killed {ATTEMPTS} times, most likely for lack of memory"
    else:
        how = signal.strsignal(-reply.status) if reply.status < 0 else f"status {reply.status}"
        cause = f"its process ended: {how}"
    frames = [(file, int(n)) for file, n in re.findall(r'File "(.*)", line (\d+)', reply.stack)]
    return Aborted(f"{cause} ({job.run.idea.blame(frames[::-1])})" if job.run.idea else cause)


class Runner:
    """A context. Many threads may ask at once, and a run that several need is trained once."""

    def __init__(
        self, jobs: int | None = None, cluster: str | None = None, timeout: float | None = None
    ) -> None:
        self.cache, self.timeout = RunCache(), timeout
        self.workers: Workers = ClusterWorkers(cluster) if cluster else LocalWorkers(jobs)
        self.progress = Progress(self.workers.slots)
        self._threads, self._lock = ThreadPoolExecutor(self.workers.capacity), Lock()
        # Enough questions at once to keep the workers busy, and few enough for early answers.
        self._askers = ThreadPoolExecutor(self.workers.capacity + 1)
        self._asked: dict[str, Future[Any]] = {}
        self._aborted: dict[str, Aborted] = {}  # an idea's other runs would hang too
        self.trained: list[str] = []  # the runs that this one was the first to need

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for threads in (self._askers, self._threads):
            threads.shutdown(wait=False, cancel_futures=True)
        self.workers.close()
        self.progress.close()

    def map[T, R](self, ask: Callable[[T], R], questions: Iterable[T]) -> Iterator[R]:
        """Each may need many runs, one after another. The answers come in order."""
        return self._askers.map(ask, questions)

    def counting_apart(self) -> Self:
        own = copy(self)
        own.trained = []
        return own

    def train(self, runs: list[Run]) -> Iterable[Result | Failure]:
        return map(Future.result, [self._ask(run, None) for run in runs])

    def score(self, runs: list[Run], text: Text) -> Iterable[Scored | Failure]:
        return map(Future.result, [self._ask(run, text) for run in runs])

    def _ask(self, run: Run, text: Text | None) -> Future[Any]:
        key = run_key(run, self.workers.machine)
        wanted = score_key(key, text.digest) if text else key
        with self._lock:
            if future := self._asked.get(wanted):
                return future
            if (found := self.cache.get(wanted)) is not None:
                (future := Future[Any]()).set_result(found)
                return future
            self.progress.change(asked=1)
            future = self._asked[wanted] = self._threads.submit(self._work, run, text, key, wanted)
        if not text and self.cache.limit:  # weights are large, and the cache has them
            future.add_done_callback(lambda _: self._asked.pop(wanted))
        return future

    def _work(self, run: Run, text: Text | None, key: str, wanted: str) -> Any:
        self.progress.change(running=1)
        try:
            with self.cache.lock(key):
                return self._outcome(run, text, key, wanted)
        finally:
            self.progress.change(running=-1, done=1)

    def _outcome(self, run: Run, text: Text | None, key: str, wanted: str) -> Any:
        reads: Reads = {}
        trained = self.cache.get(key, reads)
        if isinstance(trained, Failure) or (trained and not text):
            return trained
        design = repr((run.idea and run.idea.digest, run.config.settings, run.config.train.scale))
        if design in self._aborted:
            return self._aborted[design]
        # An idea's own loop gives its module only by running, and its optimizer may not resume.
        trained = None if run.defines("train") else trained
        resumable = self.workers.is_local and not run.idea
        checkpoint = (CHECKPOINTS / key).resolve() if resumable else None
        outcome = self._execute(Job(run, text, trained, self.timeout, checkpoint))

        reads |= outcome.reads or {}
        if outcome.trained:
            self.trained.append(key)
            self.cache.put(key, outcome.trained, reads)
        if outcome.scored:
            self.cache.put(wanted, outcome.scored, reads)
        result = outcome.scored or outcome.trained
        if run.idea and isinstance(result, Aborted):
            self._aborted[design] = result
        return result

    def _execute(self, job: Job) -> Outcome:
        packed = _Pickler(job)
        for _ in range(ATTEMPTS):
            reply = self.workers.execute(packed.contents, packed.blobs, job.run.threads)
            if reply.status not in KILLED:
                break
        outcome = pickle.loads(reply.outcome) if reply.outcome else Outcome(_death(reply, job))
        if outcome.error:
            raise LabError(outcome.error)
        return outcome
