"""One side against a baseline, with as many seeds as the question needs, at each of its budgets."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Protocol

from lmlab.comparisons.caveats import caveats
from lmlab.comparisons.intervals import Losses
from lmlab.comparisons.multiplier import multiplier, trend
from lmlab.comparisons.sequential import decide
from lmlab.comparisons.sides import Side, obstacle, seen_note
from lmlab.comparisons.verdicts import Row, failed_row, row_of
from lmlab.core.errors import Aborted, Failure, LabError
from lmlab.core.params import Params, Runtime, lookup
from lmlab.experiments.jobs import Scored, Text
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import Entry
from lmlab.training.run import Result, Run
from lmlab.training.search import choose, seeded, succeeded


class Runner(Protocol):
    """Each method starts all that it is given at once, and gives the outcomes in order."""

    trained: list[str]  # the runs that were not in the cache

    def map[T, R](self, ask: Callable[[T], R], questions: Iterable[T]) -> Iterator[R]: ...
    def train(self, runs: list[Run]) -> Iterable[Result | Failure]: ...
    def score(self, runs: list[Run], text: Text) -> Iterable[Scored | Failure]: ...


@dataclass(frozen=True)
class Trainable:
    entry: Entry
    run: Run  # which gives the tokens and the runtime

    @classmethod
    def of(cls, params: Params, entry: Entry) -> Trainable:
        config = entry.candidates[0]
        return cls(
            entry, Run(config, Dataset.open(config.tokenizer), params.get("runtime", Runtime))
        )


class _Contender:
    """One side at one budget. A model that is no network of the lab has the seeds that it has."""

    def __init__(self, side: Trainable | Side, scale: float, experiment: Experiment) -> None:
        self.experiment, self.scores = experiment, list[Scored]()
        if isinstance(side, Side):
            if scale != 1:
                raise LabError("only a network of this lab can be run at another scale")
            self.side, self.run, self.seeds = side, None, 0
            return
        self.run, self.search = choose(side.entry.scaled(scale), side.run, experiment.runner.train)
        self.seeds = side.entry.seeds

    def start(self, seeds: int) -> Iterable[Scored | Failure]:
        first, text = self.experiment.first_seed, self.experiment.text
        runs = seeded(self.run, range(first, first + (seeds or self.seeds))) if self.run else []
        return self.experiment.runner.score(runs, text)

    def finish(self, outcomes: Iterable[Scored | Failure]) -> Losses:
        if scores := succeeded(outcomes):
            self.scores, side = scores, Side.joined([each.side for each in scores])
            self.side = replace(side, config=side.config.copy())
            if self.search:
                self.side.config["search"] = self.search
            if self.ignores_seed:
                self.side = replace(self.side, losses=side.losses.first(1))
        return self.side.losses

    @property
    def ignores_seed(self) -> bool:
        is_one = len({each.weights_sha256 for each in self.scores}) < len(self.scores)
        return is_one and self.side.config["size"]["parameters"] > 0


@dataclass(frozen=True)
class Experiment:
    runner: Runner
    text: Text  # that the verdict is scored on
    margin: float | None  # with none, each side has the seeds of its entry
    max_seeds: int
    scales: list[float]
    first_seed: int = 0  # counted from the entry's own

    def run(self, names: list[str], baseline: Trainable | Side, other: Trainable | Side) -> Row:
        try:
            budgets = [self._at(scale, names, baseline, other) for scale in self.scales or [1]]
        except Failure as failure:
            return failed_row(failure)
        rows, losses = [row for row, _ in budgets], [pair for _, pair in budgets]
        if not self.scales:
            return rows[0]
        for row, scale in zip(rows, self.scales, strict=True):
            row["scale"] = scale
        curves = ([(r["flops"][n] or 0, fmean(r["losses"][n])) for r in rows] for n in (0, 1))
        reach = max((row["high"] or 0) - (row["difference"] or 0) for row in rows)
        lacks_seeds = any(row["verdict"] == "needs seeds" for row in rows)
        worth = multiplier(next(curves), next(curves), None if lacks_seeds else reach)
        return {**rows[-1], "budgets": rows, "trend": trend(losses[0], losses[-1]), **worth}

    def _at(
        self, scale: float, names: list[str], *sides: Trainable | Side
    ) -> tuple[Row, tuple[Losses, Losses]]:
        before = len(self.runner.trained)
        b = _Contender(sides[1], scale, self)  # first, so that a broken idea costs little
        with _as_baseline(names[0]):
            a = _Contender(sides[0], scale, self)

        def losses(seeds: int) -> tuple[Losses, Losses]:
            theirs, own = a.start(seeds), b.start(seeds)
            with _as_baseline(names[0]):
                first = a.finish(theirs)
            second = b.finish(own)
            if why := obstacle(dict(zip(names, (a.side, b.side), strict=True)), *names):
                raise LabError(why)
            return first, second

        if self.margin:
            found = decide(losses, self.margin, self.max_seeds)
            row = row_of(a.side, b.side, *found)
        else:
            losses(0)
            row = row_of(a.side, b.side)
        for name, side in zip(names, (a, b), strict=True):
            if side.ignores_seed:
                row["reason"] = f"`{name}` gives the same weights with every seed"
        if row["losses"][0] == row["losses"][1]:
            row["reason"] = "it changes nothing: each seed has exactly the baseline's loss"
        row["seconds"] = [median(s.seconds for s in c.scores) if c.scores else None for c in (a, b)]
        row["chosen"] = [lookup(each.side.config, "search.chosen") or {} for each in (a, b)]
        configs = {names[0]: a.side.config, names[1]: b.side.config}
        row["caveats"] = [*seen_note(a.side), *caveats(configs)]
        row["unit"], row["runs"] = a.side.unit, len(self.runner.trained) - before
        row["roles"] = b.side.config.get("roles", {})
        return row, (a.side.losses, b.side.losses)


@contextmanager
def _as_baseline(name: str) -> Iterator[None]:
    """Its fault must not be laid at the other side's door."""
    try:
        yield
    except Failure as failure:
        kind = Aborted if isinstance(failure, Aborted) else Failure
        raise kind(f"the baseline, {name}, has no score: {failure}") from None
