"""Does the model use its context? Plant a random string, and see what it saves when it recurs."""

from typing import Annotated, TypedDict

import numpy as np
from pydantic import Field

from lmlab.core.files import Json, stored_blocks
from lmlab.core.folders import VALID
from lmlab.core.params import Config
from lmlab.core.protocol import LanguageModel
from lmlab.core.study import StudyEntry
from lmlab.rope_scaling import Extension
from lmlab.scoring.windows import bits_of
from lmlab.studies.subject import open_model, require
from lmlab.tokenizers.tokens import encode

SUBJECTS = "models"
NEEDLE = 12  # characters
DEPTHS = (0.0, 0.33, 0.67, 1.0)  # from the start of the haystack to its end


class Settings(Config):
    lengths: list[Annotated[int, Field(ge=3 * NEEDLE)]] = Field(min_length=1)  # in characters
    trials: int = Field(24, ge=2)
    extensions: dict[str, Extension | None] = Field(default={"plain": None}, min_length=1)

    def needs(self, net: Json) -> str | None:
        return "RoPE" if any(self.extensions.values()) and net.get("positions") != "rope" else None


class Savings(TypedDict):
    control: float  # bits with nothing planted
    saved: list[float]  # at each depth
    error: list[float]


class Variant(TypedDict):
    context: int | None
    mean_saved: float
    clear_cells: int  # of length and depth, beyond twice their standard error
    lengths: dict[str, Savings]


class Result(TypedDict):
    depths: tuple[float, ...]
    needle: int
    trials: int
    variants: dict[str, Variant]


def _bits(model: LanguageModel, before: str, needle: str) -> float:
    target = encode(model.tokenizer, needle)
    inputs = np.concatenate([encode(model.tokenizer, before), target[:-1]])[-(model.context or 0) :]
    return float(bits_of(model.predict(inputs[None], last=len(target))[0], target).sum())


def _savings(model: LanguageModel, text: str, length: int, trials: int) -> Savings:
    random = np.random.default_rng(length)  # the same trials for every model
    letters = sorted({c for c in text if c.isalnum()} or set(text))
    controls, saved, size = [], [], length - 2 * NEEDLE
    for start in random.integers(len(text) - length, size=trials):
        needle, hay = "".join(random.choice(letters, NEEDLE)), text[start : start + size]
        controls.append(_bits(model, hay, needle))
        cuts = [round(depth * (size - NEEDLE)) for depth in DEPTHS]
        planted = (hay[:cut] + needle + hay[cut:] for cut in cuts)
        saved.append([controls[-1] - _bits(model, each, needle) for each in planted])
    return {
        "control": float(np.mean(controls)),
        "saved": np.mean(saved, 0).tolist(),
        "error": (np.std(saved, 0, ddof=1) / np.sqrt(trials)).tolist(),
    }


def measure(entry: StudyEntry, settings: Settings) -> Result:
    text = "".join(stored_blocks(VALID))
    require(len(text), 2 * max(settings.lengths), "characters")
    variants: dict[str, Variant] = {}
    for label, extension in settings.extensions.items():
        model = open_model(entry, extension.model_dump() if extension else None)
        lengths = {str(n): _savings(model, text, n, settings.trials) for n in settings.lengths}
        saved = np.array([each["saved"] for each in lengths.values()])
        error = np.array([each["error"] for each in lengths.values()])
        variants[label] = {
            "context": model.context,
            "mean_saved": float(saved.mean()),
            "clear_cells": int((saved > 2 * error).sum()),
            "lengths": lengths,
        }
    return {"depths": DEPTHS, "needle": NEEDLE, "trials": settings.trials, "variants": variants}
