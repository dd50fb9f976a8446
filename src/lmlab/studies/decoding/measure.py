"""What a model writes: as it learns, and under each sampler."""

from pathlib import Path
from typing import TypedDict

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lmlab.comparisons.words.kinds import REPEAT, known_words, real_share, repetition
from lmlab.core.files import read_json, stored_blocks
from lmlab.core.folders import TRAIN, TRAINING
from lmlab.core.params import Config
from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.core.saved import SavedModel
from lmlab.core.study import StudyEntry
from lmlab.models.loading import build
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate
from lmlab.sampling.writing import as_text
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "networks"
PROMPT, SHOWN = 32, 8  # tokens of each prompt; candidates for the next one


class Settings(Config):
    samples: PositiveInt = 8
    tokens: PositiveInt = 300
    temperatures: list[PositiveFloat] = Field(default=[0.5, 1.0, 1.5], min_length=1)
    samplers: dict[str, Sampler]


class Writing(TypedDict):
    repetition: float
    real_words: float
    sample: str


class Result(TypedDict):
    prompt: str
    repeat: int
    samplers: dict[str, Writing]
    steps: dict[str, str]  # a sample after so many steps of training
    before_candidates: str
    candidates: list[str]
    temperatures: dict[str, list[float]]  # the candidates' probabilities at each


def _texts(model: LanguageModel, rows: Tokens) -> list[str]:
    return ["".join(as_text(model.tokenizer, row)) for row in rows]


def _step(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))


def measure(entry: StudyEntry, settings: Settings) -> Result:
    model = open_model(entry)
    valid, length = tokens_of(model), PROMPT + settings.tokens
    require(len(valid), 2 * length)
    starts = np.linspace(1, len(valid) - length, settings.samples).astype(int)
    passages = valid[starts[:, None] + np.arange(length)].astype(np.int64)
    prompts = passages[:, :PROMPT]

    def write(writer: LanguageModel, sampler: Sampler, rows: Tokens = prompts) -> list[str]:
        return _texts(writer, np.stack(list(generate(writer, rows, settings.tokens, sampler)), 1))

    texts = {name: write(model, sampler) for name, sampler in settings.samplers.items()}
    texts["true text"] = _texts(model, passages[:, PROMPT:])
    everything = "\n".join(text for each in texts.values() for text in each)
    known = known_words(everything, stored_blocks(TRAIN))
    samplers: dict[str, Writing] = {
        name: {
            "repetition": float(np.mean([repetition(text) for text in each])),
            "real_words": real_share("\n".join(each), known),
            "sample": each[0],
        }
        for name, each in texts.items()
    }

    folders = sorted((TRAINING / entry.name).glob("step-*"), key=_step)
    writers = {_step(folder): build(SavedModel.read(folder), entry.runtime) for folder in folders}
    writers[read_json(TRAINING / entry.name / "summary.json")["kept_step"]] = model
    # Temperature shows best where the model is least sure: take that place in the first prompt.
    read = prompts[:1, : model.context]
    along = model.predict(read)[0]
    place = len(along) // 2 + int(along[len(along) // 2 :].max(1).argmin())
    log_p = along[[place]]
    top = np.argsort(-log_p[0])[:SHOWN]
    return {
        "prompt": _texts(model, prompts)[0],
        "repeat": REPEAT,
        "samplers": samplers,
        "steps": {str(step): write(w, Sampler(), prompts[:1])[0] for step, w in writers.items()},
        "before_candidates": _texts(model, read[:, : place + 1])[0],
        "candidates": _texts(model, top[:, None]),
        "temperatures": {
            f"{t:g}": Sampler(temperature=t).distribution(log_p)[0, top].tolist()
            for t in settings.temperatures
        },
    }
