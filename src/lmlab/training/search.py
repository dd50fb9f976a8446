"""All the runs of one network: its search, then the chosen setting with each seed.

A setting is chosen on other text than the network will be judged on. If each side simply took its
lowest trial, luck alone would give two equal sides different settings, and then one would win.
So a side keeps its baseline's setting, unless another beats that with several seeds.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from lmlab.core.errors import Aborted, Failure, Invalid, LabError
from lmlab.core.params import Json, lookup, merge, nested, parse
from lmlab.core.saved import Search, Trial
from lmlab.tokenizers.tokens import HELD_OUT, TrainingTokens, characters_per_token
from lmlab.training import ranks
from lmlab.training.callbacks.safeguards import Diverged
from lmlab.training.entries import Entry, points
from lmlab.training.run import Result, Run
from lmlab.training.settings import NetworkConfig

# None of the reported runs' seeds, whose luck would otherwise be chosen along with the setting.
SEED = 1 << 31
# A gain over the baseline's setting, in bits a character: too small to pursue, and beyond doubt.
NEGLIGIBLE, CLEAR = 0.005, 0.1
REPEATS, STUDENT = 3, 2.92  # the seeds that decide in between, and the 95% quantile for so many

type Trainer = Callable[[list[Run]], Iterable[Result | Failure]]  # in order; it may be lazy


def attempt[T](run: Run, action: Callable[[Run], T]) -> T | Failure:
    try:
        return action(run)
    except Failure as failure:
        return failure


def succeeded[T](outcomes: Iterable[T | Failure]) -> list[T]:
    """A side has no verdict if one of its seeds fails: leaving it out would flatter the side."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome
        results.append(outcome)
    return results


def seeded(run: Run, indices: range) -> list[Run]:
    seeds = (run.config.train.seed + index for index in indices)
    return [replace(run.with_train(seed=seed), label=f"seed {seed}") for seed in seeds]


def train_entry(entry: Entry, run: Run, trainer: Trainer) -> list[Result]:
    """The result of each seed. `run` gives the text, the runtime and the parent of every run."""
    run, search = choose(entry, run, trainer)
    results = succeeded(trainer(seeded(run, range(entry.seeds))))
    return [annotated(result, run, search) for result in results]


def annotated(result: Result, run: Run, search: Search | None) -> Result:
    """With what led to the run, on which its bytes do not depend."""
    config = result.model.config.copy()
    if search:
        config["search"] = search
    if run.idea:
        config["idea"] = config["idea"] | {"path": run.idea.path.as_posix()}
    model = replace(result.model, config=config, idea=run.idea, seen=run.data.seen)
    return replace(result, model=model)


def choose(entry: Entry, run: Run, trainer: Trainer) -> tuple[Run, Search | None]:
    search = _Search(entry, run, trainer)
    return search.run_of(search.chosen), search.summary() if entry.grid else None


class _Search:
    def __init__(self, entry: Entry, run: Run, trainer: Trainer) -> None:
        self.entry, self.run, self.trainer = entry, replace(run, idea=entry.idea), trainer
        self.losses: dict[str, list[float]] = {}  # by the setting's repr, then by seed
        self.tried: list[Json] = []
        self.failures: list[Failure] = []
        self.chosen = self._choose() if entry.grid else {}

    def run_of(self, setting: Json) -> Run:
        grid = points(self.entry.grid)
        if setting in grid:
            return replace(self.run, config=self.entry.candidates[grid.index(setting)])
        config = merge(self.entry.candidates[0].model_dump(), nested(setting))
        return replace(self.run, config=parse(NetworkConfig, config, ""))

    def _trial(self, setting: Json, index: int) -> Run:
        """Without a test text, a slice of the training text stands in for the validation text."""
        run = self.run_of(setting)
        config, data = run.config.train, run.data
        evaluations = config.evaluations if config.chooses_step else 1
        run = run.with_train(seed=SEED + index, snapshots=[], evaluations=evaluations)
        label = ", ".join(f"{path.rpartition('.')[2]} {value}" for path, value in setting.items())
        if data.has_test:
            return replace(run, label=label)
        share = config.hold_out or HELD_OUT
        data = replace(data, valid=TrainingTokens(data.train, share).held_out)
        return replace(run.with_train(hold_out=share), data=data, label=label)

    def measure(self, settings: list[Json], seeds: int = 1) -> list[list[float]]:
        """For each setting, the loss with each seed. That of a failed run is infinite."""
        self.tried += [each for each in settings if each not in self.tried]
        known = [self.losses.setdefault(repr(each), []) for each in settings]
        wanted = [(n, index) for n, each in enumerate(known) for index in range(len(each), seeds)]
        runs = [self._trial(settings[n], index) for n, index in wanted]
        for (n, _), run, outcome in zip(wanted, runs, self.trainer(runs), strict=True):
            is_given = settings[n] in points(self.entry.grid)  # and not of our own making
            if isinstance(outcome, Aborted) or (isinstance(outcome, Invalid) and is_given):
                raise outcome
            if isinstance(outcome, Failure):
                self.failures.append(outcome)
                known[n].append(math.inf)
                continue
            characters = characters_per_token(run.data.tokenizer)[run.data.valid].mean()
            known[n].append(ranks.from_first(float(outcome.log["kept"]["valid_bits"] / characters)))
        return [each[:seeds] for each in known]

    def _loss(self, setting: Json) -> float:
        return self.losses[repr(setting)][0]

    def _choose(self) -> Json:
        grid, baseline = self.entry.grid, None
        if self.entry.baseline:
            # Any workers can start on these, while the baseline is searched.
            self.trainer([self._trial(setting, 0) for setting in points(grid)])
            with suppress(Failure):  # then it has no setting to keep
                baseline = _Search(self.entry.baseline, self.run, self.trainer)
        same = baseline if baseline and baseline.entry.grid == grid else None
        self.measure(same.tried if same else points(grid))  # with what that one added

        best, usual = min(self.tried, key=self._loss), self._usual(baseline)
        is_settled = usual and (same or not self._beyond(usual))
        if usual and is_settled and self._loss(usual) - self._loss(best) <= NEGLIGIBLE:
            return usual
        for _ in range(self.entry.extensions):
            self.measure(self._beyond(best))
            best = min(self.tried, key=self._loss)
        if math.isinf(self._loss(best)):
            crashes = (each for each in self.failures if not isinstance(each, Diverged))
            raise next(crashes, Diverged("every run of the search diverged; try lower rates"))
        return best if not usual or self._beats(best, usual, same) else usual

    def _usual(self, baseline: _Search | None) -> Json | None:
        """The best of the settings that agree with the baseline, wherever its value was tried."""
        theirs = baseline.run_of(baseline.chosen).config.model_dump() if baseline else {}
        values = {path: lookup(theirs, path) for path in self.entry.grid}
        kept = [(p, value) for p, value in values.items() if value in self._values(p) and baseline]
        agreeing = [each for each in self.tried if all(each[p] == value for p, value in kept)]
        return min(agreeing, key=self._loss) if kept and agreeing else None

    def _values(self, path: str) -> list[Any]:
        return [setting[path] for setting in self.tried]

    def _is_at_edge(self, setting: Json, path: str) -> bool:
        values, value = self._values(path), setting[path]
        numbers = all(type(each) in (int, float) for each in values)
        return numbers and value != 0 and value in (min(values), max(values))

    def _beyond(self, setting: Json) -> list[Json]:
        """One more step of the same ratio, past each edge. A size of ours is not enlarged."""
        found = []
        for path, value in setting.items():
            inner = (
                sorted({*self._values(path)} - {value}) if self._is_at_edge(setting, path) else []
            )
            is_whole = all(type(each) is int for each in self.entry.grid[path])
            is_size = is_whole or path.endswith((".passes", "taper", ".ratio"))
            if not inner or (is_size and not path.startswith("settings.")):
                continue
            neighbour = inner[0] if value < inner[0] else inner[-1]
            further = value * (value / neighbour if value * neighbour > 0 else 2)
            further = round(further) if is_whole else float(f"{further:.3g}")
            with suppress(LabError):  # it may be past what the key allows
                self.run_of(setting | {path: further})
                found += [setting | {path: further}] if further else []
        return found

    def _gain(self, new: Json, old: Json, index: int) -> float:
        """With one seed. A run that failed counts as a loss of 100 bits."""
        news, olds = self.measure([new, old], index + 1)
        return min(olds[index], 100) - min(news[index], 100)

    def _beats(self, new: Json, old: Json, baseline: _Search | None) -> bool:
        """On fresh seeds, since the first one has picked `new`."""
        if (first := self._gain(new, old, 0)) > CLEAR or first <= NEGLIGIBLE:
            return first > CLEAR
        gains = []
        for index in range(1, REPEATS + 1):
            gain = self._gain(new, old, index)
            if baseline and gain > NEGLIGIBLE:  # what an unlucky baseline gains too does not count
                gain -= max(baseline._gain(new, old, index), 0)
            if gain <= NEGLIGIBLE:
                return False
            gains.append(gain)
        return fmean(gains) > STUDENT * stdev(gains) / math.sqrt(REPEATS)

    def summary(self) -> Search:
        trials: list[Trial] = []
        for setting in self.tried:
            first, *later = (x if math.isfinite(x) else None for x in self.losses[repr(setting)])
            trials.append({"setting": setting, "bpc": first})
            if later:
                trials[-1]["repeats"] = later
        has_test = self.run.data.has_test
        return {
            "grid": self.entry.grid,
            "judged_on": "the validation text" if has_test else "a slice of the training text",
            "trials": trials,
            "chosen": self.chosen,
            "at_edge": [path for path in self.chosen if self._is_at_edge(self.chosen, path)],
        }
