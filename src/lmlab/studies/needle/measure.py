"""Does the model use its context? Plant a random string, and see what it saves when it recurs."""

from typing import Annotated, Literal, TypedDict

import numpy as np
from pydantic import Field

from lmlab.core.params import Json
from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.core.study import StudyEntry
from lmlab.nets.rope_scaling import Extension
from lmlab.scoring.needles import DEPTHS, NEEDLE, Needles, Savings, needle_bits, pairs, savings
from lmlab.studies.subject import open_model, require, seeds_of, tokens_of
from lmlab.tokenizers.tokens import characters_per_token

SUBJECTS = "models"


class Settings(Needles):
    # Without `lengths`, each variant fills its own context.
    lengths: list[Annotated[int, Field(ge=3 * NEEDLE)]] | None = Field(None, min_length=1)
    extensions: dict[str, Extension | None] = Field(default={"plain": None}, min_length=1)

    def needs(self, net: Json) -> str | None:
        extensions = [each for each in self.extensions.values() if each]
        if not net and (extensions or not self.lengths):
            return "a network, or lengths and no extensions"
        scaled = any(each.scales_rope for each in extensions)
        return "RoPE" if scaled and net.get("positions") != "rope" else None


class Variant(TypedDict):
    context: int | None
    mean_saved: float
    share: float  # of the bits with nothing planted
    clear_cells: int  # of length and depth, beyond twice their standard error
    lengths: dict[str, Savings]


class Result(TypedDict):
    depths: tuple[float, ...]
    needle: int
    trials: int
    seeds: int
    unit: Literal["characters", "tokens"]  # of the lengths
    variants: dict[str, Variant]


def _in_tokens(model: LanguageModel, text: Tokens, lengths: list[int] | None) -> dict[str, int]:
    """A random string takes about a token a character, and the hay takes fewer."""
    if not lengths:
        return {str(model.context): model.context or 0}
    per_token = characters_per_token(model.tokenizer)[text].mean()
    return {str(n): 2 * NEEDLE + round((n - 2 * NEEDLE) / per_token) for n in lengths}


def _variant(seeds: list[LanguageModel], settings: Settings) -> Variant:
    first = seeds[0]
    text, lengths = tokens_of(first)[1:], {}
    for label, length in _in_tokens(first, text, settings.lengths).items():
        require(len(text), length)
        haystacks = list(pairs(first.tokenizer, text, length, settings))
        lengths[label] = savings([needle_bits(model, haystacks) for model in seeds])
    saved = np.array([each["saved"] for each in lengths.values()])
    error = np.array([each["error"] for each in lengths.values()])
    return {
        "context": first.context,
        "mean_saved": float(saved.mean()),
        "share": float(saved.mean() / np.mean([each["control"] for each in lengths.values()])),
        "clear_cells": int((saved > 2 * error).sum()),
        "lengths": lengths,
    }


def measure(entry: StudyEntry, settings: Settings) -> Result:
    variants, seeds = {}, seeds_of(entry)
    for label, extension in settings.extensions.items():
        longer = extension.model_dump() if extension else None
        variants[label] = _variant([open_model(entry, longer, seed) for seed in seeds], settings)
    return {
        "depths": DEPTHS,
        "needle": NEEDLE,
        "trials": settings.trials,
        "seeds": len(seeds),
        "unit": "characters" if settings.lengths else "tokens",
        "variants": variants,
    }
