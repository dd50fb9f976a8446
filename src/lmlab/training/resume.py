"""Checkpoints, so that an interrupted run ends as an unbroken one would."""

import hashlib
import json
import os
import shutil
import time
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from lmlab.core.files import Json, atomic
from lmlab.core.params import Runtime
from lmlab.nets.device import prepare, training_dtype
from lmlab.process.stage import imported_source
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.settings import NetworkConfig

FOLDER = Path(".checkpoints")  # outside the stage's outputs, which DVC deletes before a run
Tensors = dict[str, list[Tensor]]


def _digest(*parts: bytes | memoryview) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def discard(stage: str) -> None:
    shutil.rmtree(FOLDER / stage, ignore_errors=True)


class Checkpoint:
    """One file, named for the params, code and data, and led by a hash of its contents."""

    def __init__(
        self,
        stage: str,
        config: NetworkConfig,
        runtime: Runtime,
        data: Dataset,
        at_end: bool = False,
    ) -> None:
        self.at_end = at_end  # for a stage that has more to do after this run
        device = prepare(runtime)
        arithmetic = torch.__version__, device.type, training_dtype(runtime, device)
        settings = f"{config!r} {runtime!r} {arithmetic} {data.made_from}"
        code = imported_source().values()
        text = repr(data.tokenizer.pieces).encode(), data.train.data, data.valid.data
        self.path = FOLDER / stage / _digest(settings.encode(), *code, *text).hex()[:32]
        self.interval = float(os.environ.get("LMLAB_CHECKPOINT_SECONDS", 15))
        self.written = time.monotonic()

    def due(self, finished: bool) -> bool:
        return (finished and self.at_end) or time.monotonic() - self.written >= self.interval

    def write(self, progress: Json, tensors: Tensors) -> None:
        began = time.monotonic()
        flat = {f"{k}/{i}": t.cpu().clone() for k, v in tensors.items() for i, t in enumerate(v)}
        note = torch.frombuffer(bytearray(json.dumps(progress).encode()), dtype=torch.uint8)
        contents = save(flat | {"progress": note})
        with atomic(self.path) as scratch, scratch.open("wb") as file:
            file.writelines([_digest(contents), contents])
            file.flush()
            os.fsync(file.fileno())
        self.written = time.monotonic()
        if self.interval:  # a large model would spend its time on being saved
            self.interval = max(self.interval, 20 * (self.written - began))

    def read(self) -> tuple[Json, Tensors] | None:
        """What was last written, unless it is missing or torn."""
        stored = self.path.read_bytes() if self.path.exists() else b""
        if stored[:32] != _digest(stored[32:]):
            return None
        flat = load(stored[32:])
        progress = json.loads(flat.pop("progress").numpy().tobytes())
        tensors: Tensors = {}
        for name in sorted(flat, key=lambda name: int(name.partition("/")[2])):
            tensors.setdefault(name.partition("/")[0], []).append(flat[name])
        return progress, tensors
