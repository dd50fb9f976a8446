"""Whole runs of `lmlab train`, with our optimizer and with torch's own AdamW and Muon."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from benchmarks.harness import race, show
from lmlab import api
from lmlab.core.params import Params
from lmlab.corpus.download import fetch
from lmlab.training.optimizers import build_optimizer


class TorchsOwn:
    """The same groups, with as much of an optimizer's interface as a run needs."""

    def __init__(self, *arguments):
        self.parts = [
            torch.optim.Muon([group]) if "momentum" in group else torch.optim.AdamW([group])
            for group in build_optimizer(*arguments).param_groups
        ]
        self.param_groups = [part.param_groups[0] for part in self.parts]

    def step(self):
        for part in self.parts:
            part.step()

    def zero_grad(self):
        for part in self.parts:
            part.zero_grad()

    def state_dict(self):
        return dict(enumerate(part.state_dict() for part in self.parts))


def optimizers():
    def process(*arguments):
        command = [sys.executable, "-m", __name__, *arguments]
        return partial(subprocess.run, command, capture_output=True, check=True)

    with TemporaryDirectory() as folder:
        corpus = Params().tree["corpus"]
        text = fetch(corpus["url"], corpus["sha256"], Path(folder))
        for recipe in ("fast", "modern"):
            sides = {side: partial(process, side, recipe, text) for side in ("lmlab", "torch")}
            show(f"The whole process for `{recipe}`", race(sides, 3))


if __name__ == "__main__":
    side, recipe, text = sys.argv[1:]
    build = TorchsOwn if side == "torch" else build_optimizer
    with TemporaryDirectory() as folder, patch("lmlab.training.train.build_optimizer", build):
        api.train(text, Path(folder, "model"), recipe)
