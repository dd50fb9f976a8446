"""Checkpoints, so that an interrupted run ends as an unbroken one would."""

import os
import sys
import time
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import torch

from lmlab.core.files import Json, atomic
from lmlab.training import ranks
from lmlab.training.loop import Callback, Loop


@dataclass
class Checkpoint(Callback):
    """One file, led by a hash of its contents. It must follow the callbacks that hold state."""

    path: Path  # named for all that determines the run
    label: str

    def on_start(self, loop: Loop) -> None:
        self.seconds_apart = float(os.environ.get("LMLAB_CHECKPOINT_SECONDS", 15))
        self.written = time.monotonic()
        if state := ranks.from_first(self.read()):
            loop.load_state_dict(state)
            print(f"{self.label}: resuming after step {loop.step}", file=sys.stderr)

    def after_interval(self, loop: Loop) -> None:
        began = time.monotonic()
        finished = loop.stopped or loop.step == loop.stops[-1]
        if ranks.rank() > 0 or not (finished or began - self.written >= self.seconds_apart):
            return
        torch.save(loop.state_dict(), contents := BytesIO())
        with atomic(self.path) as scratch, scratch.open("wb") as file:
            file.writelines([sha256(contents.getbuffer()).digest(), contents.getbuffer()])
            file.flush()
            os.fsync(file.fileno())
        self.written = time.monotonic()
        if self.seconds_apart:  # a large model would spend its time on being saved
            self.seconds_apart = max(self.seconds_apart, 20 * (self.written - began))

    def read(self) -> Json | None:
        """What was last written, unless it is missing or torn."""
        file = self.path.read_bytes() if self.path.exists() else b""
        digest, contents = file[:32], file[32:]
        if digest != sha256(contents).digest():
            return None
        return torch.load(BytesIO(contents), map_location="cpu", weights_only=True)
