"""The far end of a `Server`. Each job gets a fork of it, so none can harm or sway the next."""

import faulthandler
import gc
import os
import pickle
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from lmlab.core.errors import Failure, LabError
from lmlab.core.params import parse
from lmlab.core.threads import set_threads
from lmlab.experiments.jobs import Scored, Text, score
from lmlab.lab.runs.cache import Reads, noting_reads
from lmlab.lab.runs.server import JOB, OUTCOME, STACK
from lmlab.lab.stage.orphans import die_with_parent
from lmlab.nets.network import AnyArchitecture
from lmlab.training.callbacks.observers import Checkpoint
from lmlab.training.run import Result, Run
from lmlab.training.search import attempt
from lmlab.training.train import train

STALLS_A_RUN = 60  # a run may take this many times the time that it may stand still
MEMORY_SHARE = 0.8  # of what is free when it starts


@dataclass(frozen=True)
class Job:
    run: Run
    text: Text | None  # to score it on
    trained: Result | None  # if only that is left to do
    timeout: float | None  # the seconds that an idea may go without calling a module
    checkpoint: Path | None = None


@dataclass
class Outcome:
    trained: Result | Failure | None = None  # if it was trained just now
    scored: Scored | Failure | None = None
    reads: Reads | None = None
    error: str | None = None  # that is no fault of the run's, and ends all work


class Unpickler(pickle.Unpickler):
    """Finds in a folder what a job names by its hash."""

    def __init__(self, file: IO[bytes], blobs: Path) -> None:
        super().__init__(file)
        self.blobs = blobs

    def persistent_load(self, pid: Any) -> Any:
        name, dtype = pid
        file = self.blobs / name
        return np.asarray(np.memmap(file, dtype, "r")) if dtype else file.read_bytes()


def _watch(timeout: float, stack: IO[str]) -> None:
    """End this process, with its stack written, if no module is called for so long."""
    end, renewed = time.monotonic() + STALLS_A_RUN * timeout, 0.0

    def renew(*_: object) -> None:
        nonlocal renewed
        if renewed + timeout / 10 < (now := time.monotonic()) < end:
            renewed = now
            faulthandler.dump_traceback_later(timeout, exit=True, file=stack)

    renew()
    register_module_forward_pre_hook(renew)


def _limit_memory() -> None:
    """So that asking for too much is an error at the user's line, and nothing else is killed."""
    if sys.platform == "linux":
        process, free = psutil.Process(), psutil.virtual_memory().available
        _, hard = process.rlimit(psutil.RLIMIT_DATA)
        with suppress(OSError, ValueError):
            Path("/proc/self/oom_score_adj").write_text("1000")
            limit = process.memory_info().data + int(MEMORY_SHARE * free)
            process.rlimit(psutil.RLIMIT_DATA, (limit, hard))


def _do(job: Job) -> Outcome:
    outcome, run = Outcome(), job.run
    set_threads(run.threads)
    observers = [Checkpoint(job.checkpoint, run.label, keeps_end=False)] if job.checkpoint else []
    with noting_reads(run) as outcome.reads:
        if not job.trained:
            outcome.trained = attempt(run, lambda run: train(run, observers))
        if (text := job.text) and isinstance(result := job.trained or outcome.trained, Result):
            outcome.scored = attempt(run, lambda run: score(run, result, text))
    return outcome


def _work(folder: Path, job: Job) -> None:
    with (folder / STACK).open("w") as stack:
        faulthandler.enable(stack)
        if job.run.idea and job.timeout:
            _watch(job.timeout, stack)
            _limit_memory()
        try:
            outcome = _do(job)
        except (LabError, OSError) as error:
            outcome = Outcome(Failure(str(error))) if job.run.idea else Outcome(error=str(error))
        except Exception:
            outcome = Outcome(error=traceback.format_exc())
        faulthandler.cancel_dump_traceback_later()
    (folder / OUTCOME).write_bytes(pickle.dumps(outcome))


def _warm_up() -> None:
    """What each fork would otherwise do again on first use."""
    for module in ("lmlab.models.network", "pyarrow.compute"):
        import_module(module)
    parse(AnyArchitecture, {"family": "module", "context": 1}, "")
    gc.freeze()  # or a fork's first collection copies every page


def serve(blobs: str, number: int) -> None:
    """Read a job's folder from each line, and answer with the status that its process ends with."""
    die_with_parent()
    os.environ["LOCAL_RANK"] = str(number % max(torch.cuda.device_count(), 1))
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what an idea prints must not get into anyone's JSON
    _warm_up()
    for line in requests:
        folder = Path(os.fsdecode(line.removesuffix(b"\n")))
        with (folder / JOB).open("rb") as file:
            job: Job = Unpickler(file, Path(blobs)).load()
        if job.run.idea:  # or each job would spend seconds on it
            import_module("torch._dynamo")
        if sys.platform != "linux":  # where a fork is not safe, each job has a new process
            return _work(folder, job)
        if child := os.fork():
            replies.write(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        die_with_parent()
        _work(folder, job)
        sys.stdout.flush()
        os._exit(0)
