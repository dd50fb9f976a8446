"""What handing out a run costs, and how busy a large cluster is kept. `make bench ONLY=workers`."""

import json
import pickle
import statistics
import time
from contextlib import chdir
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import dask
import numpy as np
from distributed import LocalCluster

from lmlab import api
from lmlab.core.params import Params
from lmlab.experiments.jobs import Text
from lmlab.lab.runs.machine import this_machine
from lmlab.lab.runs.runner import Runner
from lmlab.lab.runs.server import Reply, Server
from lmlab.lab.runs.worker import Outcome, Unpickler
from lmlab.lab.trying.sides import Setup
from lmlab.training.search import SEED, seeded
from lmlab.training.train import train

WORKERS, IDEAS, SECONDS = 64, 50, 7.0  # a run of `study` takes about so long
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
# All the simulated workers share one process, which their profilers would keep busy.
UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def _median_seconds(work, runs):
    times = []
    for run in runs:
        began = time.perf_counter()
        work(run)
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def _overhead(run):
    alone = _median_seconds(train, seeded(run, range(12)))
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster:
        for first, address in ((100, None), (200, cluster.scheduler_address)):
            with Runner(1, address) as runner:
                runs = seeded(run, range(first, first + 12))
                seconds = _median_seconds(lambda run: list(runner.train([run])), runs)
            where = "a Dask worker" if address else "a local worker"
            print(f"  on {where}: {seconds - alone:.3f} s more than in the caller's process")


def _cluster(run):
    """All is real but the training: a job sleeps, and gives a real run's result with noise."""
    with Runner(1) as runner:
        text = Text("valid", Path("data/splits/valid.txt").read_text()[:5000], np.zeros(5000, bool))
        [trained], [scored] = runner.train([run]), runner.score([run], text)
    spans = []

    def sleep(server, job):
        began, job = time.perf_counter(), Unpickler(BytesIO(job), server.blobs).load()
        config, idea = job.run.config.train, job.run.idea
        random = np.random.default_rng([config.seed, int(idea.digest, 16) if idea else 0])
        loss = random.normal(0, 0.005) + 0.05 * np.log2(config.optimizer.matrix_rate / 0.025) ** 2
        result = replace(trained, log={"kept": {"valid_bits": 6 + 2.5 * loss}})
        losses = replace(scored.side.losses, blocks=scored.side.losses.blocks + loss)
        score = replace(scored, side=replace(scored.side, losses=losses), weights_sha256=str(loss))
        time.sleep(SECONDS)
        spans.append((began, time.perf_counter()))
        return Reply(pickle.dumps(Outcome(result, score if config.seed < SEED else None)), 0, "")

    files = [Path(f"idea{number}.py") for number in range(IDEAS)]
    for file in files:
        file.write_text(f"def edit(net): '{file}'")
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        processes=False,
        memory_limit=0,
        protocol="tcp",
        **LOOPBACK,
    )
    kind = patch("lmlab.lab.runs.remote._this_kind", lambda: json.dumps(this_machine()))
    with cluster, kind, patch.object(Server, "execute", sleep):
        api.try_ideas(files, cluster=cluster.scheduler_address)
        starts, ends = np.array(spans).T
        busy = (ends - starts).sum() / WORKERS / (ends.max() - starts.min())
        print(f"\n{IDEAS} ideas on {WORKERS} workers, with runs that sleep for {SECONDS:g} s")
        print(
            f"  {len(spans)} runs in {ends.max() - starts.min():.0f} s; busy {busy:.0%} of the time"
        )
        print(f"  as many as {WORKERS} could have taken {len(spans) * SECONDS / WORKERS:.0f} s")


def workers():
    with TemporaryDirectory() as lab, chdir(lab):
        api.init(".", profile="minimal")
        setup = Setup.of(Params(), None, None, {"train": {"steps": 2, "evaluations": 0}})
        setup.prepare(None)
        run = setup.baseline_on(None).run
        print("\nA run on a warm worker")
        _overhead(run)
        with dask.config.set(UNWATCHED):
            _cluster(run)
