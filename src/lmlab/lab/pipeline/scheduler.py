"""`dvc repro`, with independent stages side by side as children of this process."""

import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from subprocess import DEVNULL, Popen
from urllib.parse import quote

import psutil

from lmlab.core.errors import LabError
from lmlab.core.files import write_text
from lmlab.core.params import Json, Params, Runtime, flatten, lookup, merge
from lmlab.core.threads import thread_limit
from lmlab.lab.pipeline.engine import Pipeline, locked
from lmlab.lab.runs import settings
from lmlab.lab.stage.orphans import LAUNCHER
lazy from lmlab.lab.runs.ahead import train_ahead

LOGS = Path(".dvc/tmp/logs")
MAX_JOBS = 8  # by default; each may take a gigabyte
TRAINED = {"train": "networks", "tune": "fine_tuned"}  # the block of params of each such stage
RUNS = "the runs"  # a step before the networks' stages, and no stage itself
MIN_RUNS = 6  # for which it pays to start workers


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


def _entry(params: Params, stage: str) -> Json:
    """Of a network's stage, laid over its recipe. It is unchecked: `validate` names any fault."""
    kind, _, name = stage.partition("@")
    own = lookup(params.tree, f"{TRAINED.get(kind)}.{name}")
    recipe = lookup(own, "recipe")
    inherited = params.recipe(recipe) if recipe in params.names("recipes") else {}
    return merge(inherited, own if isinstance(own, dict) else {})


def _threads(params: Params, stage: str) -> int:
    """A network's own `train.threads`, or else the lab's."""
    own = lookup(_entry(params, stage), "train.threads")
    for threads in (own, lookup(params.tree, "runtime.threads")):
        if isinstance(threads, int) and threads > 0:
            return threads
    return Runtime().threads


def _runs(params: Params, stage: str) -> int:
    """About how many a network's stage has."""
    entry = _entry(params, stage)
    grid = [len(values) for values in flatten(entry.get("search") or {}).values() if values]
    return entry.get("seeds", 1) + (math.prod(grid) if grid else 0)


class Scheduler:
    """Runs stages as soon as those that they need are done and there is room for their threads."""

    def __init__(
        self,
        pipeline: Pipeline,
        names: list[str],
        jobs: int | None,
        cluster: str | None,
        quiet: bool,
    ) -> None:
        self.pipeline, self.jobs, self.cluster, self.quiet = pipeline, jobs, cluster, quiet
        self.params, self.room, self.total = Params(), jobs or thread_limit(), len(names)
        narrowest = math.ceil(self.room / MAX_JOBS)
        threads = {name: max(_threads(self.params, name), narrowest) for name in names}
        self.width = {name: 1 if jobs else min(threads[name], self.room) for name in names}
        self.env = settings.for_stages(jobs, cluster)

        first = {"validate"} & set(names)  # so that a typo costs seconds
        needs = {name: pipeline.needs(name) | (first - {name}) for name in names}
        self.networks = [name for name in names if name.startswith("train@")]
        needs[RUNS] = {*needs[name] for name in self.networks}
        needs |= {name: {RUNS} for name in self.networks}
        self.order = TopologicalSorter(needs)
        self.waiting: list[str] = []
        self.running: list[RunningStage] = []
        self.restored: set[str] = set()
        self.done = self.worked = 0

    def run(self) -> None:
        self.order.prepare()
        try:
            while self.order.is_active():
                self._queue()
                self._start()
                self._collect()
        finally:
            for job in self.running:
                job.kill()
        if not self.worked:
            print("Everything is up to date.")

    def _queue(self) -> None:
        while ready := self.order.get_ready():
            for name in ready:
                if name == RUNS:
                    self._train_ahead()
                    self.order.done(name)
                elif name in self.restored:
                    self._done(name, f"restored {name} from the cache")
                elif self.pipeline.is_stale(name):
                    self.waiting.append(name)
                else:
                    self._done(name)
            # Wide stages, and those that many wait for, would leave cores idle if they came last.
            self.waiting.sort(key=lambda name: (-self.width[name], -self.pipeline.followers(name)))

    def _is_worth_spreading(self, name: str) -> bool:
        side_by_side = self.jobs or self.room // _threads(self.params, name)
        return bool(self.cluster) or (side_by_side > 1 and _runs(self.params, name) > 1)

    def _train_ahead(self) -> None:
        """A stage takes its runs one by one, so first spread them over the cores or the cluster."""
        names = [
            n for n in self.networks if self._is_worth_spreading(n) and self.pipeline.is_stale(n)
        ]
        if not self.cluster and sum(_runs(self.params, name) for name in names) < MIN_RUNS:
            return
        while self.running:  # or their results would wait for hours to be written down
            self._collect()
        names = [name for name in names if self.pipeline.begin(name)]
        self.restored = {name for name in names if self._restore(name)}
        if networks := [name.partition("@")[2] for name in names if name not in self.restored]:
            print(f"{'':9} started  the runs of {len(networks)} of the networks", flush=True)
            began = time.monotonic()
            count, env = train_ahead(self.params, networks, self.jobs, self.cluster)
            self.env |= env
            print(
                f"{'':9} finished {count} new runs in {time.monotonic() - began:.0f} s", flush=True
            )

    def _fits(self, name: str) -> bool:
        taken = sum(self.width[job.stage] for job in self.running)
        return taken + self.width[name] <= self.room

    def _start(self) -> None:
        while self.waiting and self._fits(self.waiting[0]):
            name = self.waiting.pop(0)
            if not self.pipeline.begin(name):
                self._done(name, f"verified {name}")
            elif self._restore(name):
                self._done(name, f"restored {name} from the cache")
            else:
                print(f"{'':9} started  {name}", flush=True)
                alone = self.width[name] == self.room and not self.quiet
                commands, options = self.pipeline.commands(name)
                options["env"] |= self.env
                self.running.append(RunningStage(name, commands, options, alone))

    def _restore(self, name: str) -> bool:
        if not self.pipeline.restore(name):
            return False
        if mistaken := self.pipeline.differs_from_record(name):
            self.pipeline.forget(name)
            self.pipeline.clear(name)
        else:
            self.pipeline.commit(name)
        return not mistaken

    def _collect(self) -> None:
        ended = [job for job in self.running if job.has_ended()]
        if self.running and not ended:
            time.sleep(0.02)
        for job in sorted(ended, key=lambda job: job.process.returncode != 0):  # keep good work
            self.running.remove(job)
            self._finish(job)

    def _finish(self, job: RunningStage) -> None:
        name, lines = job.stage, job.last_lines()
        if job.process.returncode:
            where = f"; its log is {job.log}" if lines else ""
            raise LabError("\n".join([f"{name} failed{where}", *lines]))
        self.pipeline.look_again()
        if edited := self.pipeline.edited(name):
            raise LabError(f"{', '.join(edited)} changed while {name} ran; run it again")
        self.pipeline.commit(name)
        seconds = time.monotonic() - job.began
        self._done(name, f"\n{'':19}".join([f"finished {name} in {seconds:.0f} s", *lines]))

    def _done(self, name: str, news: str = "") -> None:
        self.order.done(name)
        self.done += 1
        if news:
            self.worked += 1
            print(f"{self.done:4}/{self.total:<4} {news}", flush=True)


def run_stages(
    targets: Sequence[str] = (),
    jobs: int | None = None,
    cluster: str | None = None,
    quiet: bool = False,
) -> None:
    """Bring these stages, or all, up to date: `jobs` at a time, or enough to fill the cores.

    If `quiet`, no stage writes to the terminal itself.
    """
    if jobs is not None and jobs < 1:
        raise LabError(f"jobs must be at least 1 (got {jobs})")
    with locked() as pipeline:
        Scheduler(pipeline, pipeline.leading_to(targets), jobs, cluster, quiet).run()
