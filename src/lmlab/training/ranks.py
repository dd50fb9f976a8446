"""Training one network in several processes. With one process, all of this does nothing."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from lmlab.core.errors import LabError

LAUNCHED = "TORCHELASTIC_RUN_ID" in os.environ


def relaunch(
    device: torch.device, processes: int, machines: int, module: str, *arguments: str
) -> None:
    """Become torchrun, which starts `module` once per process, unless that has happened."""
    if processes * machines == 1 or LAUNCHED:
        return
    if device.type == "cuda" and processes > (gpus := torch.cuda.device_count()):
        raise LabError(f"train.processes is {processes}, but each needs a GPU and there are {gpus}")
    where = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    if machines > 1:
        host, _, port = os.environ.get("LMLAB_FIRST_MACHINE", "").rpartition(":")
        if not host:
            raise LabError("train.machines needs LMLAB_FIRST_MACHINE=HOST:PORT on every machine")
        where = [f"--nnodes={machines}", f"--node-rank={os.environ.get('LMLAB_MACHINE', 0)}"]
        where += [f"--master-addr={host}", f"--master-port={port}"]
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", *where]
    os.execv(sys.executable, [sys.executable, *torchrun, "-m", module, *arguments])


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if not LAUNCHED:
        yield
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield
    dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_first() -> bool:
    """Also before the processes have joined, and after."""
    return not LAUNCHED or os.environ["RANK"] == "0"


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def mean(tensor: Tensor) -> Tensor:
    if dist.is_initialized():
        dist.all_reduce(tensor)
    return tensor / count()


def from_first[T](value: T) -> T:
    box = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]
