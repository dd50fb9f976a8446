"""A comparison's entry in params.yaml."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from lmlab.core.params import Config, Params, parse

# Each is a folder here, with a figure and a passage, and measure.py if it needs one.
ANALYSES = sorted(file.parent.name for file in Path(__file__).parent.glob("*/passage.md"))


Margin = Annotated[float, Field(gt=0, le=100)]
MaxSeeds = Annotated[int, Field(ge=2, le=100)]
Scales = Annotated[
    list[Annotated[float, Field(gt=0, le=1e4)]],
    Field(max_length=10),
    AfterValidator(lambda scales: sorted(set(scales))),
]


class ComparisonConfig(Config):
    sides: list[str] = Field(min_length=1)  # the first is the baseline
    title: str | None = None
    about: str | None = None
    analyses: list[str] = ["curves"]
    leaderboard: bool = True  # whether its sides are ranked among the lab's models
    margin: Margin | None = None  # the smallest difference that matters; seeds are added for it
    max_seeds: MaxSeeds = 20
    scale: Scales = []  # multiples of the steps, to run each side at

    @property
    def trains(self) -> bool:
        """Whether it needs more runs than its sides have."""
        return bool(self.margin or self.scale)

    @field_validator("sides")
    @classmethod
    def _distinct(cls, sides: list[str]) -> list[str]:
        if len(set(sides)) < len(sides):
            raise ValueError("a side is listed twice")
        return sides

    @field_validator("analyses")
    @classmethod
    def _known(cls, analyses: list[str]) -> list[str]:
        if unknown := [each for each in analyses if each not in ANALYSES]:
            raise ValueError(f"{unknown[0]} is not one of {', '.join(ANALYSES)}")
        return analyses


def comparison_config(params: Params, name: str) -> ComparisonConfig:
    """A plain list stands for its `sides`."""
    entry = params.get(where := f"comparisons.{name}", object)
    return parse(ComparisonConfig, {"sides": entry} if isinstance(entry, list) else entry, where)
