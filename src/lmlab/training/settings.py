"""The settings of one training run, and what they come to on a given text."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from lmlab.core.params import Config, Json, Share
from lmlab.nets.limits import Context
from lmlab.nets.network import AnyArchitecture, ArchitectureConfig
from lmlab.tokenizers.tokens import Dataset, HoldOut, TrainingTokens
from lmlab.training.batches import Batches, CurriculumConfig
from lmlab.training.optimizers import OptimizerConfig
from lmlab.training.schedules import ScheduleConfig

MAX_BATCH, MAX_BATCH_TOKENS = 1 << 16, 1 << 24
MIN_WINDOW = 128  # that `min_steps` cuts down to
MAX_TAPERED_DECAY = 1.5  # with more, weights fade as fast as they are learned
INTERVALS, MAX_INTERVAL = 20, 50  # in a run, unless they would have more steps than this
EARLIEST_EVALUATION = 16  # the step, of those that `keep_best` adds
MAX_LOGITS = 1 << 25  # of an evaluated window that is longer than those of training
Scale = Annotated[float, Field(gt=0, le=1e4)]


class TrainConfig(Config):
    init_from: str | None = None  # the model to start from
    seed: int = Field(default=0, ge=0, lt=1 << 63)
    steps: Annotated[int, Field(ge=1, le=10**8)] | None = None
    passes: PositiveFloat | None = None  # epochs; with `steps` too, the smaller budget holds
    scale: Scale | None = None  # multiplies the steps that those come to
    taper: float = Field(default=0.0, gt=-1, lt=1)  # passes go with (a million / tokens) ** taper
    decay_taper: float = Field(default=0.0, ge=0, le=2)  # so does weight decay, on fewer tokens
    batch: int = Field(ge=1, le=MAX_BATCH)  # windows a step, over all processes
    length: Context | None = None  # of those windows, if shorter than the context
    min_steps: NonNegativeInt = 0  # if `passes` give fewer, the batch shrinks
    windows: Literal["random", "shuffled"] = "shuffled"
    curriculum: CurriculumConfig | None = None  # that teaches attention to copy
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    average: Share = 0.0  # end on a moving average of the weights, with this share as its horizon
    clip: PositiveFloat | None = None
    z_loss: NonNegativeFloat = 0.0
    own_loss: Share = 0.0  # the weight of the softmax's loss without copying or counts
    spelling: NonNegativeFloat = 0.0  # the weight of what tokens that are spelled alike share
    hold_out: HoldOut = 0.0
    max_tokens: Annotated[int, Field(ge=1000)] | None = None  # to train on the text's end alone
    evaluations: int = Field(default=0, ge=0, le=10**5)  # points on the validation curve
    evaluated_tokens: PositiveInt = 1 << 17  # the most that each of them reads
    snapshots: list[Share] = []  # shares of the run at which to keep a copy of the model
    first_loss_margin: PositiveFloat | None = 1.0  # nats from ln(vocabulary)
    patience: PositiveInt | None = None  # evaluations without progress before stopping
    keep_best: bool = False  # end with the step that is best on the held-out slice
    rollbacks: NonNegativeInt = 0
    spike: Annotated[float, Field(gt=1)] = 1.5  # times the highest recent loss
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None  # if not the runtime's
    processes: int = Field(default=1, ge=1, le=256)  # on each machine
    machines: PositiveInt = 1

    def check(self) -> None:
        if not (self.steps or self.passes):
            raise ValueError("steps or passes is needed")
        if self.chooses_step and not (self.hold_out and self.evaluations):
            setting = "patience" if self.patience else "keep_best"
            raise ValueError(f"{setting} needs hold_out and evaluations above 0")
        if self.batch % (self.processes * self.machines):
            raise ValueError("batch must be a multiple of processes x machines")

    @property
    def chooses_step(self) -> bool:
        return self.keep_best or self.patience is not None

    def _token_budget(self, tokens: int) -> float:
        return self.passes * tokens * (1e6 / tokens) ** self.taper if self.passes else math.inf

    def step_count(self, tokens: int, window: int) -> int:
        steps = self._token_budget(tokens) / (self.batch * window)
        return math.ceil((self.scale or 1) * math.ceil(min(steps, self.steps or math.inf)))

    def shrunk(self, tokens: int, net: ArchitectureConfig) -> Self:
        """Half the windows, and then half their length, until there are `min_steps`."""
        batch, length = self.batch, self.length or net.context
        given = batch * length
        while self._token_budget(tokens) < self.min_steps * batch * length:
            if batch % (2 * self.processes * self.machines) == 0:
                batch //= 2
            elif length >= 2 * MIN_WINDOW and net.suits_any_length():
                length //= 2
            else:
                break
        decay = self.optimizer.weight_decay * (batch * length / given)  # the same per token
        return self._with_decay(decay).model_copy(update={"batch": batch, "length": length})

    def tapered(self, tokens: int) -> Self:
        """A short text is soon memorised, unless the weights forget faster."""
        given = self.optimizer.weight_decay
        decay = given * max(1e6 / tokens, 1) ** self.decay_taper
        return self._with_decay(min(decay, max(given, MAX_TAPERED_DECAY)))

    def _with_decay(self, decay: float) -> Self:
        optimizer = self.optimizer.model_copy(update={"weight_decay": decay})
        return self.model_copy(update={"optimizer": optimizer})


class NetworkConfig(Config):
    tokenizer: str
    net: AnyArchitecture
    train: TrainConfig
    settings: Json = {}  # an idea's keyword arguments

    def with_train(self, **changes: Any) -> Self:
        return self.model_copy(update={"train": self.train.model_copy(update=changes)})

    def check(self) -> None:
        length = self.train.length or self.net.context
        if length > self.net.context:
            raise ValueError("train.length exceeds net.context")
        trained = self.train.init_from or self.net.suits_any_length()
        if length < self.net.context and not trained:
            raise ValueError("train.length below net.context would leave positions untrained")
        if self.net.counts and self.train.curriculum:
            raise ValueError("net.counts needs the text as it is, and train.curriculum rewrites it")
        if self.train.batch * length > MAX_BATCH_TOKENS:
            raise ValueError(
                f"train.batch windows are past the limit of {MAX_BATCH_TOKENS:,} tokens"
            )


class Plan:
    def __init__(self, data: Dataset, config: TrainConfig, net: ArchitectureConfig) -> None:
        drawn = net.counts.max_tokens if net.counts else None
        tokens = TrainingTokens(data.train, config.hold_out, config.max_tokens, drawn)
        self.config = config = config.shrunk(len(tokens), net).tapered(len(tokens))
        length, shuffled = config.length or net.context, config.windows == "shuffled"
        self.batches = Batches(tokens, config.batch, length, shuffled, config.seed)
        self.length = self.batches.length
        self.tokens_a_step = config.batch * self.length
        self.steps = config.step_count(len(tokens), self.length)
        self.snapshots = {max(round(share * self.steps), 1) for share in config.snapshots}

        # In training, counts reach back past the window; in an evaluation they have only that.
        longest = min(net.context, MAX_LOGITS // len(data.tokenizer.pieces))
        self.evaluated_length = max(length, longest) if net.counts else length

    @cached_property
    def evaluations(self) -> set[int]:
        """The steps after which the model is evaluated."""
        count = self.config.evaluations
        even = {math.ceil(self.steps * n / count) for n in range(1, count + 1)}
        if not self.config.keep_best:
            return even
        # On a short text, the best step may come long before the first of those.
        halvings = (min(even) >> n for n in range(1, self.steps.bit_length()))
        return even | {step for step in halvings if step >= EARLIEST_EVALUATION}

    @property
    def stops(self) -> list[int]:
        """The steps at which an interval ends."""
        interval = min(math.ceil(self.steps / INTERVALS), MAX_INTERVAL)
        regular = range(interval, self.steps, interval)
        return sorted({*regular, self.steps, *self.evaluations, *self.snapshots})
