"""Real runs, stopped at seeded moments. `LMLAB_INTERRUPTS=100` tries that many."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress

import labs
import pytest

pytestmark = pytest.mark.xdist_group("interrupts")
MOMENTS = int(os.environ.get("LMLAB_INTERRUPTS", 4))
EAGER = {"LMLAB_CHECKPOINT_SECONDS": "0.05"}
COMMANDS = ["lmlab repro -j 2", "dvc repro", "lmlab repro -j 1"]
# A run is stopped at a share of its length, or as soon as it touches such a file.
TRIGGERS = ["share", "dvc.lock", "start-up", "share", ".dvc/tmp/rwlock", "share", ".dvc/cache/runs"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labs") / "lab"
    network = {"net": {"dropout": 0.1}, "train": {"steps": 60}, "seeds": 2}
    labs.create(folder, ["kn6", "dense"], networks={"dense": network})
    shutil.copytree(folder, folder.with_name("new"))
    began = time.monotonic()
    labs.run(folder, "lmlab repro -j 1", **EAGER)
    return folder, time.monotonic() - began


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
def test_one_run_after_any_interrupt_gives_the_bytes_of_an_unbroken_one(unbroken, tmp_path, seed):
    (finished, seconds), chance = unbroken, random.Random(seed)
    how, trigger = [signal.SIGKILL, signal.SIGINT][seed % 2], TRIGGERS[seed % len(TRIGGERS)]
    command = "dvc repro" if "rwlock" in trigger else COMMANDS[seed % len(COMMANDS)]
    lab = shutil.copytree(finished.with_name("new"), tmp_path / "lab")
    process = labs.start(lab, f"exec {command}", **EAGER)
    if trigger in ("share", "start-up"):
        time.sleep(chance.uniform(0, 0.6 * seconds if trigger == "share" else 0.6))
    else:
        wait_for_writes(process, lab / trigger, chance.randint(1, 7))
    assert process.poll() is None, "the run ended before its moment"
    # Ctrl-C reaches the whole group; `kill -9` may be aimed at the first process alone.
    (os.kill if how == signal.SIGKILL and chance.random() < 0.5 else os.killpg)(process.pid, how)
    process.wait()
    labs.run(lab, f"lmlab repro -j {chance.randint(1, 2)}")
    assert outcome(lab) == outcome(finished)
    assert not labs.contents(lab, ".checkpoints")


@pytest.mark.parametrize("share", [0, 0.01, 0.33, 0.5, 0.77, 0.999])
def test_torn_locks_are_repaired_and_no_model_is_made_again(unbroken, tmp_path, share):
    lab = shutil.copytree(unbroken[0], tmp_path / "lab")
    os.truncate(lab / "dvc.lock", int(share * (lab / "dvc.lock").stat().st_size))
    (lab / ".dvc/tmp/rwlock").write_text("")
    for key in lab.glob(".dvc/cache/runs/*/*"):
        (key / ".unfinished.tmp").write_text("cmd: torn")
    assert "finished train" not in labs.run(lab, "lmlab repro && dvc status --quiet")
    assert outcome(lab) == outcome(unbroken[0])


@pytest.mark.parametrize("first", ["dvc repro", "lmlab repro"])
def test_a_run_that_is_alive_is_left_alone(unbroken, tmp_path, first):
    lab = shutil.copytree(unbroken[0], tmp_path / "lab")
    labs.append(lab / "stages/count.py", "\nopen('waiting', 'w'); __import__('time').sleep(600)\n")
    process = labs.start(lab, f"exec {first} count@kn6")
    try:
        wait_for_writes(process, lab / "waiting", 1)
        assert "another run is at work" in labs.run(lab, "lmlab repro", fails=True)
        assert process.poll() is None
    finally:
        os.killpg(process.pid, signal.SIGKILL)
