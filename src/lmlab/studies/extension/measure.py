"""Loss and retrieval in windows longer than those of training, at once and after a fine-tune."""

import math
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NotRequired, TypedDict

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.comparisons.intervals import Difference, Losses, block_means, compare
from lmlab.core.folders import TRAIN
from lmlab.core.params import Config, Json, parse
from lmlab.core.protocol import Tokens
from lmlab.core.study import StudyEntry
from lmlab.models.network import NetworkModel
from lmlab.nets.building import NoSuchPosition
from lmlab.nets.rope_scaling import Factor, Method
from lmlab.scoring.needles import Needles, Pair, Savings, needle_bits, pairs, savings
from lmlab.scoring.windows import bits_by_context, window_bits
from lmlab.studies.extension.head import AttentionMap, attention_of, copying_head
from lmlab.studies.subject import is_seeded, open_model, read_model, require, seeds_of, tokens_of
from lmlab.tokenizers.tokens import Dataset, characters_per_token
from lmlab.training.batches import spread_windows
from lmlab.training.run import Run
from lmlab.training.settings import NetworkConfig, TrainConfig
from lmlab.training.train import train

SUBJECTS = "models"
PER_CHARACTER = True  # so the tokens must spell the text
GROUPS = 8  # of positions in a window
MIN_TOKENS = 1000  # for an interval


class Settings(Config):
    factors: list[Factor] = Field(min_length=1)
    methods: dict[str, Method] = Field(default={"unchanged": Method()}, min_length=1)
    tune: TrainConfig | None = None
    tune_factor: Factor = 4
    tune_all: bool = False  # at every factor, and not only at `tune_factor`
    needles: Needles | None = None
    max_tokens: PositiveInt = 1 << 16

    @property
    def baseline(self) -> str:
        plain = (name for name, each in self.methods.items() if each.method == "none")
        return next(plain, min(self.methods))

    def needs(self, net: Json) -> str | None:
        if not net:
            return "a network"
        if self.tune and net.get("positions") == "learned":
            return "positions that are not learned, to be tuned"
        scaled = any(each.scales_rope for each in self.methods.values())
        return "RoPE" if scaled and net.get("positions") != "rope" else None


class Measured(TypedDict):
    """Means over the seeds."""

    bpc: float
    positions: dict[str, float]  # bits a token by span of the window, where methods are compared
    needle: NotRequired[Savings]


class CopyingHead(TypedDict):
    layer: int
    head: int
    before: AttentionMap  # at the trained length
    after: dict[str, AttentionMap]  # by method, at once


class Result(TypedDict):
    trained: int  # the context
    tokens: int
    seeds: int
    baseline: str
    at_once: dict[str, dict[str, Measured]]  # by method, then by factor
    tuned_at: dict[str, dict[str, Measured]]  # likewise, each after a fine-tune at its factor
    factor: int  # at which the methods are compared
    tuned: dict[str, Measured]  # at that factor
    against: dict[str, Difference]
    against_tuned: dict[str, Difference]
    tune_steps: int
    head: CopyingHead | None  # of the first seed
    refused: str | None


@dataclass(frozen=True)
class Scored:
    measured: Measured
    losses: Losses


class Experiment:
    """One model under each method and factor. All are scored on the same passages."""

    def __init__(self, entry: StudyEntry, settings: Settings) -> None:
        self.entry, self.settings = entry, settings
        base = open_model(entry)
        self.tokenizer, self.trained = base.tokenizer, base.context or 0
        self.valid = tokens_of(base)
        if settings.tune:
            self.data = Dataset(base.tokenizer, tokens_of(base, TRAIN), self.valid)
        self.compared = settings.tune_factor if settings.tune else max(settings.factors)
        self.factors = sorted({*settings.factors, self.compared})
        longest = self.trained * math.lcm(*self.factors)
        require(len(self.valid), max(longest, MIN_TOKENS) + 1)
        self.passages = spread_windows(self.valid, longest, max(settings.max_tokens, MIN_TOKENS))
        self.tune_steps = 0
        self._score = cache(self._score_anew)

    def score(self, method: str, factor: int, tuned: bool = False) -> Scored:
        # At the trained length, no method changes anything.
        return self._score(method if factor > 1 else self.settings.baseline, factor, tuned)

    def _score_anew(self, method: str, factor: int, tuned: bool) -> Scored:
        needles, length = self.settings.needles, factor * self.trained
        haystacks = self._haystacks(factor, needles) if needles else []
        windows = self._windows(length)
        is_compared = factor == self.compared and len(self.settings.methods) > 1
        bits, found, curves = [], [], []
        for seed in seeds_of(self.entry):
            model = self._model(method, factor, seed, tuned)
            bits.append(window_bits(model, windows))
            curves.append(self._by_position(model, length) if is_compared else {})
            found += [needle_bits(model, haystacks)] if haystacks else []
        per_token = characters_per_token(self.tokenizer)[self.passages[:, 1:]].mean()
        blocks = np.stack([block_means(each.ravel().astype(float)) for each in bits]) / per_token
        positions = {span: fmean(curve[span] for curve in curves) for span in curves[0]}
        measured: Measured = {"bpc": float(blocks.mean()), "positions": positions}
        if found:
            measured["needle"] = savings(found)
        return Scored(measured, Losses(blocks, seeded=tuned or is_seeded(self.entry)))

    def _by_position(self, model: NetworkModel, length: int) -> dict[str, float]:
        """In equal spans of the window, on about as much text as each span has in the passages."""
        width, targets = max(length // GROUPS, 1), self.passages.size // GROUPS
        spans = [(end - width + 1, end) for end in range(length % width + width, length + 1, width)]
        return bits_by_context(model, self.valid[: length + targets], spans, margin=length)

    def _model(self, method: str, factor: int, seed: int = 0, tuned: bool = False) -> NetworkModel:
        extension = self.settings.methods[method].model_dump() | {"factor": factor}
        saved = read_model(self.entry, extension, seed)
        if tuned and (tune := self.settings.tune):
            params = saved.config["params"] | {"train": {"steps": 1, "batch": 1}}
            # Set past the checks, as its windows may be longer than the trained context.
            config = parse(NetworkConfig, params, "").with_train(**dict(tune))
            run = Run(config, self.data, self.entry.runtime, parent=saved)
            result = train(run.with_train(first_loss_margin=None, seed=tune.seed + seed))
            saved, self.tune_steps = result.model, result.log["steps"]
        return NetworkModel(saved, self.tokenizer, self.entry.runtime)

    def _windows(self, length: int) -> Tokens:
        """(windows, length + 1), in the order of the text."""
        places = np.arange(0, self.passages.shape[1] - 1, length)[:, None] + np.arange(length + 1)
        return self.passages[:, places].reshape(-1, length + 1)

    def _haystacks(self, factor: int, needles: Needles) -> list[Pair]:
        return list(pairs(self.tokenizer, self.valid[1:], factor * self.trained, needles))

    def head(self, methods: list[str], trials: int) -> CopyingHead | None:
        """Found at the trained length, on needles at the far end of the window."""
        short = self._haystacks(1, Needles(trials=trials))[:trials]
        long = self._haystacks(self.compared, Needles(trials=trials))[:trials]
        if not all(1 < 2 * pair.sizes[0] - 1 < self.trained for pair in short + long):
            return None
        base = self._model(self.settings.baseline, 1)
        head = copying_head(base, short)
        before = attention_of(base, short, head)
        after = {m: attention_of(self._model(m, self.compared), long, head) for m in methods}
        return {"layer": head[0], "head": head[1], "before": before, "after": after}


def _against(baseline: str, scores: dict[str, dict[str, Scored]], at: str) -> dict[str, Difference]:
    others = (method for method in scores if method != baseline and at in scores[method])
    return {m: compare(scores[baseline][at].losses, scores[m][at].losses) for m in others}


def _measured(scores: dict[str, dict[str, Scored]]) -> dict[str, dict[str, Measured]]:
    return {m: {factor: s.measured for factor, s in row.items()} for m, row in scores.items()}


def measure(entry: StudyEntry, settings: Settings) -> Result:
    experiment = Experiment(entry, settings)
    methods = sorted(settings.methods, key=lambda name: name != settings.baseline)
    compared = str(experiment.compared)

    at_once: dict[str, dict[str, Scored]] = {method: {} for method in methods}
    refused = None
    for method in methods:
        try:
            for factor in experiment.factors:
                at_once[method][str(factor)] = experiment.score(method, factor)
        except NoSuchPosition as reason:
            refused = str(reason)

    tuned: dict[str, dict[str, Scored]] = {}
    if settings.tune:
        factors = experiment.factors if settings.tune_all else [experiment.compared]
        tuned = {m: {str(f): experiment.score(m, f, tuned=True) for f in factors} for m in methods}

    head = None
    if settings.needles and len(methods) > 1 and not refused:
        head = experiment.head(methods, settings.needles.trials)
    return {
        "trained": experiment.trained,
        "tokens": experiment.passages[:, 1:].size,
        "seeds": len(seeds_of(entry)),
        "baseline": settings.baseline,
        "at_once": _measured(at_once),
        "tuned_at": _measured(tuned),
        "factor": experiment.compared,
        "tuned": {method: row[compared].measured for method, row in tuned.items()},
        "against": _against(settings.baseline, at_once, compared),
        "against_tuned": _against(settings.baseline, tuned, compared),
        "tune_steps": experiment.tune_steps,
        "head": head,
        "refused": refused,
    }
