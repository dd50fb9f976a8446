"""Running independent stages side by side, each as its own `dvc repro`, under DVC's locks."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import networkx

from lmlab.core.errors import LabError
from lmlab.core.params import Params, Runtime
from lmlab.pipeline.status import open_repo
from lmlab.process.orphans import die_with_parent

LOGS = Path(".dvc/tmp/logs")
DVC = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro"]
MOST_JOBS = 8  # by default; each may take a gigabyte


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(max(cores // Params().get("runtime", Runtime).threads, 1), MOST_JOBS)


def _plan(targets: Sequence[str]) -> dict[str, set[str]]:
    """The stages that may have to run, in the order of dvc.yaml, and those that each waits for."""
    with open_repo() as repo, repo.lock:
        graph = repo.index.graph  # edges lead from a stage to what it needs
        wanted = {s for target in targets for s in repo.stage.collect(target, with_deps=True)}
        changed = {stage for stage in wanted or graph if stage.changed()}
        todo = changed.union(*(networkx.ancestors(graph, stage) for stage in changed))
        todo &= wanted or set(graph)
        names = {stage: stage.addressing for stage in repo.index.stages if stage in todo}
        plan = {name: {names[n] for n in graph[s] if n in todo} for s, name in names.items()}
    first = plan.keys() & {"validate"}
    return {name: needs | (first - {name}) for name, needs in plan.items()}


def _start(*arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """A `dvc repro` that can be interrupted, and that ends if this process is killed."""

    def in_child() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in background jobs
        die_with_parent()

    # The commands in dvc.yaml take `python` from the PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    env = os.environ | {"PATH": path}
    return subprocess.Popen([*DVC, *arguments], env=env, preexec_fn=in_child, **options)


class RunningStage:
    def __init__(self, stage: str) -> None:
        self.stage, self.began = stage, time.monotonic()
        self.log = LOGS / f"{stage.replace(os.sep, '-')}.log"
        with self.log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            # In a group of its own, so that one signal reaches the script that DVC starts too.
            self.process = _start("--single-item", stage, process_group=0, **streams)

    def interrupt(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)


def _run(plan: dict[str, set[str]], jobs: int) -> None:
    order, done = TopologicalSorter(plan), 0
    ready: list[str] = []
    running: list[RunningStage] = []
    order.prepare()
    try:
        while order.is_active():
            ready = sorted([*ready, *order.get_ready()], key=list(plan).index)
            while ready and len(running) < jobs:
                running.append(RunningStage(ready.pop(0)))
                print(f"{'':9} started  {running[-1].stage}", flush=True)
            time.sleep(0.05)
            for job in [job for job in running if job.process.poll() is not None]:
                running.remove(job)
                if job.process.returncode:
                    last = job.log.read_text(errors="replace").splitlines()[-12:]
                    raise LabError("\n".join([f"{job.stage} failed; its log is {job.log}", *last]))
                order.done(job.stage)
                done, seconds = done + 1, time.monotonic() - job.began
                count = f"{done:4}/{len(plan):<4}"
                print(f"{count} finished {job.stage} in {seconds:.0f} s", flush=True)
    finally:
        for job in running:  # training resumes from its checkpoint
            job.interrupt()
        for job in running:
            job.process.wait()


def run_stages(targets: Sequence[str] = (), jobs: int | None = None) -> None:
    """Bring these stages, or all, up to date."""
    jobs = default_jobs() if jobs is None else jobs
    if jobs < 1:
        raise LabError(f"jobs must be at least 1 (got {jobs})")
    if jobs == 1:
        process = _start(*targets)
        try:
            process.wait()
        finally:
            process.wait()  # a Ctrl-C reaches DVC too; let it release its locks
        if process.returncode:
            raise LabError("dvc repro failed")
    elif plan := _plan(targets):
        LOGS.mkdir(parents=True, exist_ok=True)
        _run(plan, jobs)
    else:
        print("Everything is up to date.")
