"""How many turns each RoPE pair makes, in training and on a longer text."""

import math
from typing import TypedDict

from pydantic import Field, NonNegativeInt, PositiveInt

from lmlab.core.params import Config
from lmlab.core.study import StudyEntry
from lmlab.nets.rope_scaling import Extension

SUBJECTS = None


class Settings(Config):
    head_size: int = Field(ge=4, multiple_of=2)
    base: float = Field(gt=1)
    trained: PositiveInt  # the context in training
    factor: PositiveInt
    pairs: list[NonNegativeInt]  # the rows of the report's table

    def check(self) -> None:
        if any(2 * pair >= self.head_size for pair in self.pairs):
            raise ValueError("pairs must be below half the head size")


class Result(TypedDict):
    head_size: int
    base: float
    trained: int
    factor: int
    pairs: list[int]
    complete: int  # pairs that make a whole turn in training
    all: dict[str, list[float]]  # a column for every pair
    table: dict[str, list[float]]  # and for `pairs`


def measure(entry: StudyEntry, settings: Settings) -> Result:
    shape = settings.head_size, settings.base, settings.trained
    step = {
        method: Extension(method=method, factor=settings.factor).frequencies(*shape)
        for method in ("none", "linear", "ntk", "yarn")
    }
    seen = step["none"] * settings.trained / (2 * math.pi)
    columns = {
        "wavelength": settings.trained / seen,
        "seen": seen,
        **{method: seen * settings.factor * step[method] / step["none"] for method in step},
        "ntk_ratio": step["ntk"] / step["none"],
    }
    return {
        "head_size": settings.head_size,
        "base": settings.base,
        "trained": settings.trained,
        "factor": settings.factor,
        "pairs": settings.pairs,
        "complete": int((seen >= 1).sum()),
        "all": {name: column.tolist() for name, column in columns.items()},
        "table": {name: column[settings.pairs].tolist() for name, column in columns.items()},
    }
