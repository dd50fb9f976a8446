"""A network's entry in params.yaml: a recipe, with the entry's own values laid over it."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Config, Params, Share, merge, parse
from lmlab.nets.families import AnyArchitecture
from lmlab.tokenizers.held_out import HoldOut
from lmlab.training.optimizers import OptimizerConfig
from lmlab.training.schedules import Schedule


class TrainConfig(Config):
    seed: NonNegativeInt = 0
    steps: PositiveInt | None = None  # with `passes` too, the smaller budget holds
    passes: PositiveFloat | None = None
    taper: Share = 0.0  # passes are multiplied by (a million / tokens) to this power
    batch: PositiveInt  # windows a step, over all processes
    length: PositiveInt | None = None  # of those windows, if shorter than the context
    windows: Literal["random", "shuffled"] = "shuffled"
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: Schedule = Schedule()
    clip: PositiveFloat | None = None
    z_loss: NonNegativeFloat = 0.0
    hold_out: HoldOut = 0.0
    evaluations: NonNegativeInt = 0  # points on the validation curve
    snapshots: list[Share] = []  # shares of the run at which to keep a copy of the model
    first_loss_margin: PositiveFloat | None = 1.0  # nats from ln(vocabulary)
    patience: PositiveInt | None = None  # evaluations without progress before stopping
    rollbacks: NonNegativeInt = 0
    spike: Annotated[float, Field(gt=1)] = 1.5  # times the highest recent loss
    processes: PositiveInt = 1  # on each machine
    machines: PositiveInt = 1

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.steps or self.passes):
            raise ValueError("steps or passes is needed")
        if self.patience and not (self.hold_out and self.evaluations):
            raise ValueError("patience needs hold_out and evaluations above 0")
        if self.batch % (self.processes * self.machines):
            raise ValueError("batch must be a multiple of processes x machines")
        return self

    def step_count(self, tokens: int, window: int) -> int:
        steps = self.steps or math.inf
        if self.passes:
            budget = self.passes * tokens * (1e6 / tokens) ** self.taper
            steps = min(steps, math.ceil(budget / (self.batch * window)))
        return int(steps)


class NetworkConfig(Config):
    tokenizer: str
    net: AnyArchitecture
    train: TrainConfig

    @model_validator(mode="after")
    def _trains_what_is_scored(self) -> Self:
        length = self.train.length or self.net.context
        if length > self.net.context:
            raise ValueError("train.length exceeds net.context")
        if length < self.net.context and not self.net.suits_any_length():
            raise ValueError("train.length below net.context would leave positions untrained")
        return self


def resolve(params: Params, entry: Json, where: str) -> NetworkConfig:
    own = {key: value for key, value in entry.items() if key != "recipe"}
    recipe = f"recipes.{parse(str, entry.get('recipe'), f'{where}.recipe')}"
    merged = merge(params.get(recipe, Json), own)
    try:
        return parse(NetworkConfig, merged, where)
    except LabError as error:
        raise LabError(f"{error} (with {recipe})") from None


def network_config(params: Params, name: str) -> NetworkConfig:
    return resolve(params, params.get(f"networks.{name}", Json), f"networks.{name}")
