"""Crashes, side-by-side stages and several ranks, with real processes."""

import os
import resource
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress

import labs
import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

pytestmark = pytest.mark.xdist_group("processes")
EAGER = {"LMLAB_CHECKPOINT_SECONDS": "0"}
TRAIN = "python -m stages.train moe"
MOE = {"net": {"dropout": 0.1, "moe": {"experts": 4, "bias_step": 0.001}}, "train": {"steps": 300}}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = labs.create(
        tmp_path_factory.mktemp("labs") / "lab", ["kn6", "moe"], networks={"moe": MOE}
    )
    shutil.copytree(folder, folder.with_name("new"))
    labs.run(folder, "dvc repro")
    return folder


@pytest.fixture
def lab(unbroken, tmp_path):
    """Ready to train, with no trained network in the workspace or in DVC's run cache."""
    folder = labs.copy(unbroken, tmp_path / "lab")
    for part in ("data/models/moe", ".dvc/cache"):
        shutil.rmtree(folder / part)
    return folder


def started_training(lab, command):
    process = labs.start(lab, command, **EAGER)
    while not list(lab.glob(".checkpoints/[!.]*")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    return process


def imports_torch(process, module):
    """Whether a descendant that runs this module has begun on its slow imports."""
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if module in child.cmdline() and any("libtorch" in m.path for m in child.memory_maps()):
                return True
    return False


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_resumes(lab, command, expected):
    assert "moe, seed 0: resuming after step" in labs.run(lab, command)
    assert labs.contents(lab, "data/models/moe") == expected
    assert not list(lab.glob(".checkpoints/[!.]*"))


@pytest.mark.parametrize(
    ("command", "how"),
    [
        ("dvc repro", signal.SIGKILL),
        ("dvc repro", signal.SIGINT),
        ("lmlab repro -j 2", signal.SIGINT),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_bytes(lab, unbroken, command, how):
    labs.run(lab, "dvc commit --force --quiet corpus split tokenize")
    process = started_training(lab, f"exec {command} train@moe")
    os.killpg(process.pid, how)
    assert "Traceback" not in process.communicate()[0] and process.returncode
    assert not (lab / "data/models/moe").exists()
    assert_resumes(lab, "dvc repro train@moe", labs.contents(unbroken, "data/models/moe"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    ("command", "shell", "processes", "phase"),
    [
        ("lmlab repro -j 1", "bash", 1, "stages.train"),
        ("lmlab repro -j 1", "", 1, "training"),
        ("lmlab repro -j 2", "", 1, "training"),  # DVC then takes /bin/sh, as in containers
        ("dvc repro", "", 1, "stages.train"),
        ("dvc repro", "", 2, "torch.distributed.run"),
    ],
)
def test_no_stage_outlives_a_killed_run(lab, command, shell, processes, phase):
    labs.set_params(lab, networks={"moe": {"train": {"steps": 100_000, "processes": processes}}})
    command = f"SHELL={shell} exec {command} train@moe"
    process = started_training(lab, command) if phase == "training" else labs.start(lab, command)
    while phase != "training" and not imports_torch(process, phase):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    deadline = time.monotonic() + (5 if processes == 1 else 60)  # torchrun first ends its imports
    while any(map(is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    survivors = list(filter(is_alive, children))
    for survivor in survivors:
        survivor.kill()
    assert children and not survivors


def test_a_partial_check_works_during_a_run(lab):
    labs.set_params(lab, networks={"moe": {"train": {"steps": 100_000}}})
    process = started_training(lab, "dvc repro score@kn6 && exec dvc repro score@moe")
    try:
        assert "1 hold" in labs.run(lab, "lmlab check --partial") and process.poll() is None
    finally:
        os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_loses_nothing(lab, unbroken):
    process = started_training(lab, f"exec {TRAIN}")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))  # writes now fail partway
    output = process.communicate()[0]
    assert process.returncode and "error:" in output and "Traceback" not in output
    assert_resumes(lab, TRAIN, labs.contents(unbroken, "data/models/moe"))


@pytest.mark.parametrize("edit", ["code", "params"])
def test_an_edit_during_a_run_is_not_cached_and_its_checkpoint_not_used(lab, edit):
    process = started_training(lab, "dvc repro --single-item train@moe")
    lock = (lab / "dvc.lock").read_bytes()
    if edit == "code":
        labs.append(lab / "src/lmlab/nets/head.py")
    else:
        labs.set_params(lab, networks={"moe": {"train": {"steps": 20}}})
    kept = shutil.copytree(lab / ".checkpoints", lab / "kept", ignore=shutil.ignore_patterns(".*"))
    assert "changed while this stage ran" in process.communicate()[0] and process.returncode
    assert (lab / "dvc.lock").read_bytes() == lock
    shutil.copytree(kept, lab / ".checkpoints", dirs_exist_ok=True)
    assert "resuming" not in labs.run(lab, TRAIN)


def test_side_by_side_gives_the_outputs_and_the_lock_of_dvc_repro(unbroken, tmp_path):
    lab = shutil.copytree(unbroken.with_name("new"), tmp_path / "lab")
    assert "finished report" in labs.run(lab, "lmlab repro -j 2")
    assert labs.contents(lab, "data", "reports") == labs.contents(unbroken, "data", "reports")
    assert (lab / "dvc.lock").read_bytes() == (unbroken / "dvc.lock").read_bytes()
    assert labs.contents(lab, ".dvc/cache") == labs.contents(unbroken, ".dvc/cache")
    assert "up to date" in labs.run(lab, "lmlab repro -j 2")

    labs.set_params(lab, networks={"moe": {"net": {"embedding_std": 9, "tie": True}}})
    output = labs.run(lab, "lmlab repro -j 2", fails=True)
    assert (
        "train@moe failed" in output and "the first loss is" in output and "score@moe" not in output
    )


def test_two_ranks_match_one_process_on_one_machine_or_two_and_resume(lab):
    def trained():
        return load_file(lab / "data/models/moe/model.safetensors")

    def configure(**train):
        # Exact comparison needs fp32 and no dropout, which each rank draws for itself.
        adamw = {"steps": 40, "optimizer": {"kind": "adamw", "rate": 0.003, "matrix_rate": 0.003}}
        moe = {"net": {"dropout": 0, "init": "torch", "bigrams": 16}, "train": adamw | train}
        labs.set_params(lab, runtime={"precision": "fp32", "device": "cpu"}, networks={"moe": moe})

    configure()
    labs.run(lab, TRAIN)
    alone = trained()

    configure(processes=1, machines=2)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        first = {"LMLAB_FIRST_MACHINE": f"127.0.0.1:{free.getsockname()[1]}"}
    second = labs.start(lab, TRAIN, LMLAB_MACHINE="1", **first)
    labs.run(lab, TRAIN, **first)
    assert second.wait() == 0
    together = trained()
    for name, weight in alone.items():
        np.testing.assert_allclose(together[name], weight, atol=1e-4, err_msg=name)

    configure(processes=2, machines=1)
    process = started_training(lab, f"exec {TRAIN}")
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert "resuming" in labs.run(lab, TRAIN)
    np.testing.assert_equal(trained(), together)
