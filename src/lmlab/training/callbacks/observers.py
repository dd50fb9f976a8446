"""Callbacks that change no result: they show a run as it goes, or let it resume."""

import os
import sys
import time
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import torch
from tqdm import tqdm

from lmlab.core.files import atomic, write_text
from lmlab.core.params import Json
from lmlab.core.saved import Point
from lmlab.training import ranks
from lmlab.training.loop import Callback, Loop


@dataclass
class ProgressBar(Callback):
    label: str

    def on_start(self, loop: Loop) -> None:
        quiet = ranks.rank() > 0
        self.bar = tqdm(desc=self.label, total=loop.stops[-1], initial=loop.step, disable=quiet)

    def after_interval(self, loop: Loop) -> None:
        self.bar.set_postfix_str(f"{loop.curve[-1]['train_bits']:.3f} bits a token", refresh=False)
        self.bar.update(loop.step - self.bar.n)

    def on_end(self, loop: Loop) -> None:
        self.bar.close()


@dataclass
class CurveFile(Callback):
    """The curve so far, as CSV for `dvc plots`."""

    path: Path

    def after_interval(self, loop: Loop) -> None:
        if ranks.rank() == 0:
            self.write(loop.curve)

    def write(self, curve: list[Point]) -> None:
        lines = ["step,train_bits,valid_bits\n"]
        for point in curve:
            valid = f"{point['valid_bits']:.4f}" if "valid_bits" in point else ""
            lines.append(f"{point['step']},{point['train_bits']:.4f},{valid}\n")
        write_text(self.path, "".join(lines))


@dataclass
class Checkpoint(Callback):
    """One file, led by a hash of its contents. It must follow the callbacks that hold state."""

    path: Path  # named for all that determines the run
    label: str
    keeps_end: bool = True  # which is not needed where the result is stored at once

    def on_start(self, loop: Loop) -> None:
        self.seconds_apart = float(os.environ.get("LMLAB_CHECKPOINT_SECONDS", 15))
        self.written = time.monotonic()
        if state := ranks.from_first(self.read()):
            loop.load_state_dict(state)
            print(f"{self.label}: resuming after step {loop.step}", file=sys.stderr)

    def after_interval(self, loop: Loop) -> None:
        began = time.monotonic()
        finished = loop.stopped or loop.step == loop.stops[-1]
        is_due = self.keeps_end if finished else began - self.written >= self.seconds_apart
        if ranks.rank() > 0 or not is_due:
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
