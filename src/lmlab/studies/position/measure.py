"""How the loss falls as the context grows."""

from itertools import pairwise
from typing import TypedDict

from pydantic import PositiveInt

from lmlab.core.params import Config
from lmlab.core.study import StudyEntry
from lmlab.scoring.windows import Span, bits_by_context
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "models"


class Settings(Config):
    length: PositiveInt = 128
    max_tokens: PositiveInt = 1 << 17


class Result(TypedDict):
    targets: int
    bits: dict[str, float]  # a token, by span of context


def spans(length: int, singles: int = 8) -> list[Span]:
    """1 to 8 singly, then 9-16, 17-32 and so on, ends included."""
    edges = list(range(min(singles, length) + 1))
    while edges[-1] < length:
        edges.append(min(2 * edges[-1], length))
    return [(before + 1, last) for before, last in pairwise(edges)]


def measure(entry: StudyEntry, settings: Settings) -> Result:
    model, margin = open_model(entry), settings.length
    tokens = tokens_of(model)[: settings.max_tokens + 2 * margin]
    require(len(tokens), min(8 * margin, settings.max_tokens + 2 * margin))
    longest = min(margin, model.context or margin)
    bits = bits_by_context(model, tokens[:-margin], spans(longest), margin)
    return {"targets": len(tokens) - 2 * margin, "bits": bits}
