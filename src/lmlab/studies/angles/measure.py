"""How many turns each RoPE pair makes, in training and on a longer text."""

import math
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.rope_scaling import Extension
from lmlab.studies.job import Job

SUBJECTS = None


class Settings(Config):
    head_size: int = Field(ge=4, multiple_of=2)
    base: float = Field(gt=1)
    trained: PositiveInt  # the context in training
    factor: PositiveInt
    pairs: list[NonNegativeInt]  # the rows of the report's table

    @model_validator(mode="after")
    def _pairs_exist(self) -> Self:
        if any(2 * pair >= self.head_size for pair in self.pairs):
            raise ValueError("pairs must be below half the head size")
        return self


def measure(job: Job, settings: Settings) -> Json:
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
    return settings.model_dump() | {
        "complete": int((seen >= 1).sum()),
        "all": {name: column.tolist() for name, column in columns.items()},
        "table": {name: column[settings.pairs].tolist() for name, column in columns.items()},
    }
