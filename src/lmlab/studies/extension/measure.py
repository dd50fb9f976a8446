"""Loss on windows longer than those of training, at once and after a short fine-tune."""

import math

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.analysis.position import by_position
from lmlab.core.files import Json
from lmlab.core.folders import TRAIN
from lmlab.core.params import Config
from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.inference.network import NetworkModel, NoSuchPosition
from lmlab.nets.device import training_dtype
from lmlab.rope_scaling import Method
from lmlab.scoring.windows import window_bits
from lmlab.studies.job import Job
from lmlab.studies.subject import open_model, require, tokens_of
from lmlab.tokenizers.tokens import Dataset, characters_per_token
from lmlab.training.batches import spread_windows
from lmlab.training.loop import train
from lmlab.training.settings import TrainConfig

SUBJECTS = "networks"
GROUPS = 16  # of positions in a window


class Settings(Config):
    factors: list[PositiveInt] = Field(min_length=1)
    methods: dict[str, Method] = Field(default={"unchanged": Method()}, min_length=1)
    tune: TrainConfig | None = None
    tune_factor: PositiveInt = 4
    max_tokens: PositiveInt = 1 << 16

    def needs(self, net: Json) -> str | None:
        if self.tune and net.get("positions") == "learned":
            return "positions that are not learned, to be tuned"
        scaled = any(each.method != "none" for each in self.methods.values())
        return "RoPE" if scaled and net.get("positions") != "rope" else None


def _score(model: LanguageModel, passages: Tokens) -> Json:
    """Cut the passages into the model's own windows, so that every length meets the same text."""
    length = model.context or 0
    starts = range(0, passages.shape[1] - length, length)
    windows = np.concatenate([passages[:, start : start + length + 1] for start in starts])
    bits, width = window_bits(model, windows), max(length // GROUPS, 1)
    characters = characters_per_token(model.tokenizer)[windows[:, 1:]].sum()
    groups = [(first, min(first + width - 1, length)) for first in range(1, length + 1, width)]
    by_passage = bits.reshape(-1, len(passages), length).sum((0, 2))
    return {
        "passages": (by_passage * len(passages) / characters).tolist(),
        "bpc": float(bits.sum(dtype=float) / characters),
        "positions": by_position(bits, groups),
    }


def measure(job: Job, settings: Settings) -> Json:
    base = open_model(job)
    valid, trained = tokens_of(base), base.context or 0
    longest = trained * math.lcm(*settings.factors, settings.tune_factor if settings.tune else 1)
    require(len(valid), 2 * longest + 1)
    passages = spread_windows(valid, longest, settings.max_tokens)
    result: Json = {"trained": trained, "tokens": passages[:, 1:].size, "at_once": {}, "tuned": {}}
    plain = _score(base, passages)
    for name, method in settings.methods.items():
        scores = result["at_once"][name] = {}
        for factor in settings.factors:
            try:
                model = open_model(job, method.model_dump() | {"factor": factor})
                scores[str(factor)] = plain if factor == 1 else _score(model, passages)
            except NoSuchPosition as reason:
                result["refused"] = str(reason)

    if settings.tune:
        data = Dataset(base.tokenizer, tokens_of(base, TRAIN), valid)
        tune = settings.tune.model_copy(update={"first_loss_margin": None})
        for name, method in settings.methods.items():
            model = open_model(job, method.model_dump() | {"factor": settings.tune_factor})
            assert isinstance(model, NetworkModel)
            run = train(model.net, data, tune, training_dtype(job.runtime, model.device))
            result["tuned"][name] = _score(model, passages)
            result |= {"tune_factor": settings.tune_factor, "tune_steps": run.progress.step}
    return result
