"""Loss on windows longer than those of training, at once and after a short fine-tune."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import TypedDict

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.analysis.intervals import FEWEST_BLOCKS, Difference, Losses, compare
from lmlab.core.files import Json
from lmlab.core.folders import MODELS, TRAIN, seed_folders
from lmlab.core.params import Config
from lmlab.core.protocol import Floats, LanguageModel, Tokens
from lmlab.core.study import StudyEntry
from lmlab.inference.network import NetworkModel, NoSuchPosition
from lmlab.nets.device import training_dtype
from lmlab.rope_scaling import Method
from lmlab.scoring.context import bits_by_context
from lmlab.scoring.windows import window_bits
from lmlab.studies.subject import open_model, require, tokens_of
from lmlab.tokenizers.tokens import Dataset, characters_per_token
from lmlab.training.batches import spread_windows
from lmlab.training.loop import train
from lmlab.training.settings import TrainConfig

SUBJECTS = "networks"
PER_CHARACTER = True  # so the tokens must spell the text
GROUPS = 8  # of positions in a window


class Settings(Config):
    factors: list[PositiveInt] = Field(min_length=1)
    methods: dict[str, Method] = Field(default={"unchanged": Method()}, min_length=1)
    tune: TrainConfig | None = None
    tune_factor: PositiveInt = 4
    max_tokens: PositiveInt = 1 << 16

    @property
    def baseline(self) -> str:
        plain = (name for name, each in self.methods.items() if each.method == "none")
        return next(plain, min(self.methods))

    def needs(self, net: Json) -> str | None:
        if self.tune and net.get("positions") == "learned":
            return "positions that are not learned, to be tuned"
        scaled = any(each.method != "none" for each in self.methods.values())
        return "RoPE" if scaled and net.get("positions") != "rope" else None


class Loss(TypedDict):
    bpc: float  # the mean over the seeds
    positions: dict[str, float]  # bits a token by span of context, where methods are compared


class Result(TypedDict):
    trained: int  # the context
    tokens: int
    seeds: int
    baseline: str
    at_once: dict[str, dict[str, Loss]]  # by method, then by factor
    tuned: dict[str, Loss]
    factor: int  # at which the methods are compared
    against: dict[str, Difference]
    against_tuned: dict[str, Difference]
    tune_steps: int
    refused: str | None


@dataclass(frozen=True)
class Scored:
    loss: Loss
    passages: Losses


def _passage_losses(model: LanguageModel, passages: Tokens) -> Floats:
    """Cut the passages into the model's own windows, so that every length meets the same text."""
    length = model.context or 0
    starts = range(0, passages.shape[1] - length, length)
    windows = np.concatenate([passages[:, start : start + length + 1] for start in starts])
    bits = window_bits(model, windows).reshape(-1, len(passages), length).sum((0, 2), dtype=float)
    return bits * len(passages) / characters_per_token(model.tokenizer)[windows[:, 1:]].sum()


def _positions(model: LanguageModel, text: Tokens) -> dict[str, float]:
    length = model.context or 0
    width = math.ceil(length / GROUPS)
    spans = [(first, min(first + width - 1, length)) for first in range(1, length + 1, width)]
    return bits_by_context(model, text, spans, margin=length)


def _score(seeds: Iterable[LanguageModel], passages: Tokens, text: Tokens | None = None) -> Scored:
    """Given a `text`, also by position in it."""
    losses, curves = [], []
    for model in seeds:
        losses.append(_passage_losses(model, passages))
        curves.append({} if text is None else _positions(model, text))
    positions = {span: fmean(curve[span] for curve in curves) for span in curves[0]}
    loss: Loss = {"bpc": float(np.mean(losses)), "positions": positions}
    return Scored(loss, Losses(np.stack(losses), seeded=True))


def _against(baseline: str, scores: dict[str, Scored]) -> dict[str, Difference]:
    others = (name for name in scores if name != baseline)
    return {name: compare(scores[baseline].passages, scores[name].passages) for name in others}


def _fine_tune(model: LanguageModel, data: Dataset, config: TrainConfig, entry: StudyEntry) -> int:
    """In place. Gives the number of steps."""
    assert isinstance(model, NetworkModel)
    return train(model.net, data, config, training_dtype(entry.runtime, model.device)).progress.step


def measure(entry: StudyEntry, settings: Settings) -> Result:
    base, seeds = open_model(entry), range(len(seed_folders(MODELS / entry.name)))
    valid, trained = tokens_of(base), base.context or 0
    compared = settings.tune_factor if settings.tune else max(settings.factors)
    factors = sorted({*settings.factors, compared})
    longest = trained * math.lcm(*factors)
    fewest = FEWEST_BLOCKS if len(settings.methods) > 1 else 3  # passages are a verdict's blocks
    require(len(valid), fewest * longest + 1)
    passages = spread_windows(valid, longest, max(settings.max_tokens, fewest * longest))
    text = valid[: settings.max_tokens // GROUPS + 3 * compared * trained]

    def extended(method: str, factor: int) -> list[LanguageModel]:
        extension = settings.methods[method].model_dump() | {"factor": factor}
        return [open_model(entry, extension, seed) for seed in seeds]

    methods = sorted(settings.methods, key=lambda name: name != settings.baseline)
    at_once: dict[str, dict[str, Scored]] = {method: {} for method in methods}
    refused = None
    for method, factor in product(methods, factors):
        by_position = text if factor == compared and len(methods) > 1 else None
        try:
            at_once[method][str(factor)] = _score(extended(method, factor), passages, by_position)
        except NoSuchPosition as reason:
            refused = str(reason)

    tuned: dict[str, Scored] = {}
    steps = 0
    if tune := settings.tune:
        data = Dataset(base.tokenizer, tokens_of(base, TRAIN), valid)
        for method in methods:
            models = extended(method, compared)
            for seed, model in enumerate(models, tune.seed):
                config = tune.model_copy(update={"first_loss_margin": None, "seed": seed})
                steps = _fine_tune(model, data, config, entry)
            tuned[method] = _score(models, passages, text)

    untuned = {m: scores[str(compared)] for m, scores in at_once.items() if str(compared) in scores}
    return {
        "trained": trained,
        "tokens": passages[:, 1:].size,
        "seeds": len(seeds),
        "baseline": settings.baseline,
        "at_once": {m: {f: s.loss for f, s in scores.items()} for m, scores in at_once.items()},
        "tuned": {method: scored.loss for method, scored in tuned.items()},
        "factor": compared,
        "against": _against(settings.baseline, untuned),
        "against_tuned": _against(settings.baseline, tuned),
        "tune_steps": steps,
        "refused": refused,
    }
