"""A real scheduler and real workers on loopback, each in a folder of its own."""

import json
import socket
import time
from contextlib import ExitStack

import labs
import psutil
import pytest
from distributed import LocalCluster
from distributed.security import Security

from lmlab import api
from lmlab.core.errors import LabError

pytestmark = pytest.mark.xdist_group("cluster")
# On a marked worker it waits, so that the worker can be killed in the middle of a run.
IDEA = """
import os, time
from pathlib import Path
from rates import SHARE

def schedule(progress):
    if (mark := os.environ.get("MARK")) and progress > 0.5:
        Path(mark).touch(), time.sleep(1000)
    return SHARE
"""
TRY = "lmlab try idea.py --json --max-seeds 2"


@pytest.fixture
def lab(tmp_path):
    side = {"recipe": "study", "tokenizer": "char", "idea": "idea.py"}
    lab = labs.create(tmp_path / "lab", ["kn6"], recipes=labs.STUDY, networks={"side": side})
    (lab / "idea.py").write_text(IDEA)
    (lab / "rates.py").write_text("SHARE = 0.5")
    return lab


@pytest.fixture
def cluster(tmp_path):
    """With TLS. Gives the scheduler's address, the variables for it, and a way to add a worker."""
    security, env = Security.temporary(), {}
    prefix = "DASK_DISTRIBUTED__COMM__TLS__"
    files = {"CA_FILE": security.tls_ca_file}
    for role in ("CLIENT", "WORKER"):
        files |= {
            f"{role}__CERT": security.tls_client_cert,
            f"{role}__KEY": security.tls_client_key,
        }
    for name, contents in files.items():
        (tmp_path / name).write_text(contents)
        env[prefix + name] = str(tmp_path / name)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with ExitStack() as stack:
        own = stack.enter_context(LocalCluster(n_workers=0, security=security, **options))

        def join(name, **more):
            (tmp_path / name).mkdir()
            command = f"exec lmlab worker {own.scheduler_address} -j 1"
            worker = labs.start(
                tmp_path / name, command, TMPDIR=str(tmp_path / name), **env, **more
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            assert "Working for" in worker.stdout.readline()
            return worker

        yield own.scheduler_address, env, join


def result(output):
    row = json.loads(output.splitlines()[-1])
    return {key: row[key] for key in ("verdict", "low", "high", "losses")}


def test_a_killed_worker_and_a_late_one_give_the_bytes_of_a_local_run(lab, cluster, tmp_path):
    address, env, join = cluster
    mark = tmp_path / "mark"
    doomed = join("doomed", MARK=str(mark))
    listening = {c.laddr.ip for c in psutil.Process(doomed.pid).net_connections() if not c.raddr}
    assert listening == {"127.0.0.1"}
    process = labs.start(lab, f"{TRY} --cluster {address}", **env)
    while not mark.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.1)
    doomed.kill()
    join("late")
    output = process.communicate(timeout=200)[0]
    assert result(output) == result(labs.run(lab, TRY, LMLAB_CACHE_GB="0"))

    # Another lab, with other source, on the same worker.
    other = labs.copy(lab, tmp_path / "other")
    file = other / "src/lmlab/nets/network.py"
    file.write_text(file.read_text().replace("x = self.tokens(", "x = 2 * self.tokens("))
    output = labs.run(other, f"lmlab repro side --cluster {address}", **env)
    assert "finished 2 new runs" in output  # and its probe holds in that lab's score stage
    assert "no Dask scheduler answers" in labs.run(lab, f"{TRY} --cluster {address}", fails=True)


def test_an_address_where_nothing_answers(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        output = labs.run(tmp_path, f"lmlab worker {address}", fails=True)
    assert output.startswith("error: no Dask scheduler answers") and output.count("\n") == 1


def test_no_worker_listens_beyond_loopback_unasked(monkeypatch):
    monkeypatch.setattr("lmlab.lab.runs.cluster._connect", pytest.fail)
    with pytest.raises(LabError, match="without TLS"):
        api.join_cluster("tcp://scheduler.invalid:8786")
