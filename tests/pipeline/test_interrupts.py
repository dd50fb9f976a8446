"""Real runs, stopped at seeded moments. `LMLAB_INTERRUPTS=100` tries that many."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress
from functools import cache

import labs
import pytest

pytestmark = pytest.mark.xdist_group("interrupts")
MOMENTS = int(os.environ.get("LMLAB_INTERRUPTS", 4))
EAGER = {"LMLAB_CHECKPOINT_SECONDS": "0"}
COMMANDS = ["lmlab repro -j 2", "dvc repro", "lmlab repro -j 1"]
COUNTS, NETWORK, ALL = "score@kn6 score@unigram", "score@dense", ""
# A run of these targets is stopped after up to so many writes to a path, and up to so many seconds.
TRIGGERS = [
    (COUNTS, "dvc.lock", 6, 0),  # as the lock is written
    (COUNTS, "dvc.lock", 0, 0.8),  # as the command starts
    (COUNTS, ".dvc/tmp/rwlock", 30, 0),  # which only plain DVC writes
    (NETWORK, ".checkpoints", 4, 0.1),
    (COUNTS, ".dvc/cache/runs", 3, 0.002),
    (COUNTS, ".dvc/cache/files/md5", 8, 0.002),
    (COUNTS, "dvc.lock", 4, 0.3),  # inside a stage
    (COUNTS, "dvc.lock", 6, 0.002),
    (COUNTS, "dvc.lock", 0, 0.4),
    (COUNTS, "dvc.lock", 4, 0.3),
    (ALL, "dvc.lock", 11, 0.5),
]


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    network = {"net": {"dropout": 0.1}, "seeds": 2}
    folder = tmp_path_factory.mktemp("labs") / "lab"
    labs.create(folder, ["kn6", "unigram", "dense"], networks={"dense": network})
    labs.run(folder, "python -m compileall -q src stages")
    return folder


@pytest.fixture(scope="module")
def unbroken(new):
    @cache
    def lab(targets):
        folder = shutil.copytree(new, new.with_name(f"lab {targets}"))
        labs.run(folder, f"lmlab repro -j 1 {targets}")
        return folder

    return lab


def outcome(lab):
    return labs.contents(lab, "data", "reports") | {"dvc.lock": (lab / "dvc.lock").read_bytes()}


def wait_for_writes(process, path, count):
    def stamp():
        with suppress(FileNotFoundError):
            return path.stat().st_mtime_ns

    for _ in range(count):
        before = stamp()
        while stamp() == before and process.poll() is None:
            time.sleep(0.0002)


@pytest.mark.parametrize("seed", range(MOMENTS))
def test_one_run_after_an_interrupt_gives_the_bytes_of_an_unbroken_one(
    new, unbroken, tmp_path, seed
):
    chance, how = random.Random(seed), [signal.SIGKILL, signal.SIGINT][seed % 2]
    targets, path, writes, seconds = TRIGGERS[seed % len(TRIGGERS)]
    command = "dvc repro" if "rwlock" in path else COMMANDS[seed % len(COMMANDS)]
    lab = shutil.copytree(new, tmp_path / "lab")
    process = labs.start(lab, f"exec {command} {targets}", **EAGER)
    wait_for_writes(process, lab / path, writes and chance.randint(1, writes))
    time.sleep(chance.uniform(0, seconds))
    assert process.poll() is None, "the run ended before its moment"
    # Ctrl-C reaches the whole group; `kill -9` may be aimed at the first process alone.
    (os.kill if how == signal.SIGKILL and chance.random() < 0.5 else os.killpg)(process.pid, how)
    process.wait()
    labs.run(lab, f"lmlab repro -j {chance.randint(1, 2)} {targets}")
    assert outcome(lab) == outcome(unbroken(targets))
    assert not labs.contents(lab, ".checkpoints")


@pytest.mark.parametrize("share", [0, 0.33, 0.999])
def test_torn_locks_are_repaired_and_no_model_is_made_again(unbroken, tmp_path, share):
    lab = shutil.copytree(unbroken(COUNTS), tmp_path / "lab")
    os.truncate(lab / "dvc.lock", int(share * (lab / "dvc.lock").stat().st_size))
    (lab / ".dvc/tmp/rwlock").write_text("")
    for key in lab.glob(".dvc/cache/runs/*/*"):
        (key / ".unfinished.tmp").write_text("cmd: torn")
    assert "finished count" not in labs.run(lab, f"lmlab repro {COUNTS} && dvc status -q {COUNTS}")
    assert outcome(lab) == outcome(unbroken(COUNTS))


@pytest.mark.parametrize("first", ["dvc repro", "lmlab repro"])
def test_a_run_that_is_alive_is_left_alone(unbroken, tmp_path, first):
    lab = shutil.copytree(unbroken(COUNTS), tmp_path / "lab")
    labs.append(lab / "stages/count.py", "\nopen('waiting', 'w'); __import__('time').sleep(600)\n")
    process = labs.start(lab, f"exec {first} count@kn6")
    try:
        wait_for_writes(process, lab / "waiting", 1)
        assert "another run is at work" in labs.run(lab, "lmlab repro", fails=True)
        assert process.poll() is None
    finally:
        os.killpg(process.pid, signal.SIGKILL)
