"""Showing a run as it goes."""

from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from lmlab.core.files import write_text
from lmlab.core.metadata import Point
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
