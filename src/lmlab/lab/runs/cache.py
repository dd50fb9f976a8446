"""Each run, kept on its own under a hash of all that determines it."""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from filelock import FileLock

from lmlab.core.errors import Failure, Invalid, LabError
from lmlab.core.files import atomic, remove
from lmlab.core.folders import CHECKPOINTS
from lmlab.lab.runs.machine import Machine, this_machine
from lmlab.lab.runs.settings import TRAINED_ON
from lmlab.lab.stage.inputs import INPUTS, Inputs, digest
from lmlab.lab.stage.source import PACKAGE, source_of
from lmlab.training import ranks
from lmlab.training.callbacks.safeguards import Diverged
from lmlab.training.run import Run
from lmlab.training.search import attempt

LIMIT, DEFAULT_GB = "LMLAB_CACHE_GB", "4"
CHECKPOINT_SECONDS = 30 * 24 * 3600
TRAINING_CODE = ("core", "tokenizers", "nets", "training")
SCORING_CODE = (*TRAINING_CODE, "ngram", "scoring", "models", "comparisons", "experiments")

type Reads = dict[Path, str | None]  # the files that a run read of its own accord, with hashes


@cache
def _code(packages: tuple[str, ...]) -> bytes:
    return sha256(b"\0".join(source_of(*packages).values())).digest()


@cache
def _installed() -> list[tuple[str, str]]:
    return sorted((each.name, each.version) for each in distributions())


def run_key(run: Run, machine: Machine | None = None) -> str:
    """On this machine, or on another kind. An idea may import any library that is installed."""
    # What `auto` comes to elsewhere is not known here.
    where = this_machine() if machine in (None, this_machine()) else (machine, run.runtime)
    parts = _code(TRAINING_CODE), where, run.idea and _installed(), run.digest()
    return sha256(repr(parts).encode()).hexdigest()


def score_key(run_key: str, text: str) -> str:
    return sha256(repr((_code(SCORING_CODE), run_key, text)).encode()).hexdigest()


@cache
def _modules_before_any_run() -> set[str]:
    return set(sys.modules)


@contextmanager
def noting_reads(run: Run) -> Iterator[Reads]:
    """The lab's files that are opened, and any code that is imported from outside the libraries."""
    reads: Reads = {}
    inputs, before = Inputs(), _modules_before_any_run()
    inputs.listen()
    try:
        yield reads
    finally:
        paths = set(inputs.close())
        known = [Path(sys.prefix), Path(sys.base_prefix), PACKAGE]
        for name in sys.modules.keys() - before if run.idea else ():
            file = Path(vars(sys.modules[name] or sys).get("__file__") or sys.prefix)
            paths |= set() if any(map(file.is_relative_to, known)) else {file}
        reads |= {path: digest(path) for path in paths}


class RunCache:
    """One file for each run, led by a hash of its contents. The least recently used go first."""

    def __init__(self, enabled: bool = True) -> None:
        # A queued experiment runs in a copy of the lab, and shares the lab's runs.
        self.folder = Path(os.environ.get("DVC_ROOT", ""), ".dvc/tmp/runs").resolve()
        self._ran_idea = False
        try:
            self.limit = float(os.environ.get(LIMIT) or DEFAULT_GB) * 1e9 if enabled else 0
        except ValueError:
            raise LabError(f"{LIMIT} must be a number of gigabytes") from None

    def lock(self, key: str) -> AbstractContextManager[Any]:
        """So that two processes that need one run do not both train it."""
        return FileLock(self.folder / "locks" / key) if self.limit > 0 else nullcontext()

    def get(self, key: str, into: Reads | None = None) -> Any:
        """None if it is missing or torn, or if a file that it read has changed.

        Those files are added to `into`.
        """
        with suppress(FileNotFoundError):
            stored = (self.folder / key).read_bytes() if self.limit > 0 else b""
            if stored[:32] == sha256(stored[32:]).digest():
                reads, value = pickle.loads(stored[32:])
                if all(digest(path) == md5 for path, md5 in reads.items()):
                    os.utime(self.folder / key)
                    if into is not None:
                        into |= reads
                    for path in reads:
                        INPUTS.add(path)
                    return value
        return None

    def put(self, key: str, value: Any, reads: Reads) -> None:
        """Not a crash, which is soon repeated, nor what was made while the source was edited."""
        is_crash = isinstance(value, Failure) and not isinstance(value, Invalid | Diverged)
        if is_crash or any(f.read_bytes() != text for f, text in source_of(*SCORING_CODE).items()):
            return
        if len(contents := pickle.dumps((reads, value))) < self.limit:
            with atomic(self.folder / key) as scratch:
                scratch.write_bytes(sha256(contents).digest() + contents)
            self._trim()
        (CHECKPOINTS / key).unlink(missing_ok=True)

    def _trim(self) -> None:
        with suppress(FileNotFoundError):  # another process is at it too
            files = [(f.stat(), f) for f in self.folder.iterdir() if f.is_file()]
            total = 0
            for stat, file in sorted(files, key=lambda pair: -pair[0].st_mtime_ns):
                if (total := total + stat.st_size) > self.limit:
                    file.unlink()
                    (self.folder / "locks" / file.name).unlink(missing_ok=True)
            for file in CHECKPOINTS.glob("*"):  # of runs that were stopped, and never taken up
                if file.stat().st_mtime < time.time() - CHECKPOINT_SECONDS:
                    remove(file)

    def through(self, train: Callable[[Run], Any], run: Run) -> Any:
        """The outcome of a run, which is trained in this process if need be."""
        cluster = json.loads(os.environ.get(TRAINED_ON, "null"))
        if cluster and (outcome := ranks.from_first(self.get(run_key(run, cluster)))):
            return outcome
        with self.lock(key := run_key(run)):
            if (outcome := ranks.from_first(self.get(key))) is None:
                with noting_reads(run) as reads:
                    outcome = attempt(run, train)
                self._ran_idea |= run.idea is not None
                if run.idea or not self._ran_idea:  # which may have patched torch for its baseline
                    self.put(key, outcome, reads)
        return outcome
