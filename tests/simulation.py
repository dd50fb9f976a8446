"""The real search and the real stopping rule, on runs whose losses are drawn and not trained.

`python tests/simulation.py` prints the error rates over many more trials than the tests take.
"""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import tiny

from lmlab.comparisons.intervals import Losses
from lmlab.comparisons.sides import Side
from lmlab.experiments.experiment import Experiment, Trainable
from lmlab.experiments.jobs import Scored
from lmlab.training.entries import entry_of
from lmlab.training.run import Run
from lmlab.training.search import SEED

MARGIN, BLOCKS = 0.02, 30
DATA = tiny.dataset("a\n" * 300)
DATA = replace(DATA, has_test=True)
RECIPE = {
    "tokenizer": "char",
    "net": tiny.BASE,
    "train": {"steps": 1, "batch": 1},
    "search": {"train": {"optimizer": {"rate": [0.0125, 0.025, 0.05]}}},
    "seeds": 5,
}
BASELINE = entry_of(RECIPE, {}, "")
OTHER = entry_of(RECIPE, {"train": {"steps": 2}}, "").against(BASELINE)


@dataclass
class World:
    """Two designs, which differ by `effect` at their best rates, on one text."""

    seed: int
    effect: float = 0.0
    shared: float = 0.01  # the spread of a seed's luck that both sides have
    own: float = 0.006  # and of each run's own
    text: float = 0.002  # the error of the difference that is due to the text
    tails: float = math.inf  # Student's degrees of freedom
    paired: bool = True
    curvature: float = 0.015  # the loss of a rate that is off by a factor of 2
    slope: float = 0.1  # the loss falls by this as the FLOPs double
    trained = ()

    def __post_init__(self):
        self.random, self.drawn = np.random.default_rng(self.seed), {}
        self.best = 0.025 * 2 ** self.random.uniform(-1, 1)

    def _draw(self, key, size=None):
        if key not in self.drawn:
            heavy = self.tails < math.inf
            x = self.random.standard_t(self.tails, size) if heavy else self.random.normal(size=size)
            self.drawn[key] = x * math.sqrt(1 - 2 / self.tails)
        return self.drawn[key]

    def _blocks(self, run):
        train = run.config.train
        side, rate, scale = train.steps - 1, train.optimizer.rate, train.scale or 1
        level = 2 + side * self.effect + self.curvature * math.log2(rate / self.best) ** 2
        level -= self.slope * math.log2(scale)
        level += self.shared * self._draw((train.seed, self.paired or -side, scale))
        level += self.own * self._draw((train.seed, side, rate, scale))
        text = self.text * math.sqrt(BLOCKS / 2) * self._draw((side, train.seed >= SEED), BLOCKS)
        return level + text + 0.01 * self._draw((train.seed, side, rate, scale, "blocks"), BLOCKS)

    def train(self, runs):
        return [SimpleNamespace(log={"kept": {"valid_bits": self._blocks(r).mean()}}) for r in runs]

    def score(self, runs, text):
        def scored(run):
            size = {"parameters": 1, "flops": 1000 * (run.config.train.scale or 1)}
            config = {"kind": "network", "origin": "scratch", "size": size}
            losses = Losses(self._blocks(run)[None], True, "luck" if self.paired else None)
            return Scored(Side(config, losses, None, ""), 0, str(run.config.train.seed))

        return [*map(scored, runs)]

    def verdict(self, margin=MARGIN, scales=()):
        sides = (Trainable(each, Run(None, DATA, tiny.RUNTIME)) for each in (BASELINE, OTHER))
        return Experiment(self, None, margin, 20, list(scales)).run(["a", "b"], *sides)


WORLDS = {
    "paired": {},
    "unpaired": {"paired": False},
    "pairs that share nothing": {"shared": 0, "own": 0.015},
    "heavy tails": {"tails": 3, "own": 0.012},
    "a short text": {"text": 0.012},
    "a sharp optimum": {"curvature": 0.04, "own": 0.012},
}


def share(verdicts, trials, **world):
    return np.mean(
        [World(seed, **world).verdict()["verdict"] in verdicts for seed in range(trials)]
    )


if __name__ == "__main__":
    for name, world in WORLDS.items():
        winners = share({"better", "worse"}, 2000, **world)
        equivalent = share({"equivalent"}, 2000, effect=MARGIN, **world)
        print(f"{name:26} false winners {winners:.1%}, false equivalents {equivalent:.1%}")
