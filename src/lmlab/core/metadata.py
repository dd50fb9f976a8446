"""What is recorded of a model, in its config.json, and of its training."""

from typing import Any, Literal, NotRequired, TypedDict

from lmlab.core.files import Json


class Size(TypedDict):
    parameters: int
    active: int  # those that a token uses
    tokens: int | None  # trained on; like the FLOPs, not known of a pretrained model
    flops: int | None


class Trial(TypedDict):
    setting: Json
    bpc: float | None  # None if the run diverged


class Search(TypedDict):
    grid: dict[str, list[Any]]
    judged_on: str
    trials: list[Trial]
    chosen: Json
    at_edge: list[str]  # the keys whose best value may lie beyond the grid


class Effective(TypedDict):
    """The settings that follow the text's size or the machine, as they were used."""

    steps: int
    batch: int
    length: int
    weight_decay: float
    threads: int


class Metadata(TypedDict):
    kind: Literal["ngram", "network", "mixture"]
    tokenizer_kind: str
    primer: int  # the BOS token
    params: Json
    size: Size
    made_from: NotRequired[Json]  # the params of the corpus, the split and the tokenizer

    # Of an n-gram model
    discounts: NotRequired[dict[str, list[float]]]
    fallback_orders: NotRequired[list[int]]

    # Of a network
    origin: NotRequired[Literal["scratch", "fine-tuned", "pretrained"]]
    outside_data: NotRequired[str]  # the pretrained model that it is, or descends from
    extension: NotRequired[Json]  # of its context
    trained_with: NotRequired[dict[str, str]]  # the device, the precision and torch's version
    effective: NotRequired[Effective]
    search: NotRequired[Search]

    # Of a mixture
    members: NotRequired[list[Metadata]]
    weights: NotRequired[list[float]]


def trained_networks(config: Metadata) -> list[Metadata]:
    """Those of a model's networks that lmlab trained. A model with none owes nothing to a seed."""
    if config["kind"] == "mixture":
        return [*trained_networks(member) for member in config["members"]]
    return [config] if config["kind"] == "network" and config["origin"] != "pretrained" else []


class Point(TypedDict):
    """Of a loss curve, in bits a token."""

    step: int
    train_bits: NotRequired[float]  # the mean since the last point
    valid_bits: NotRequired[float]
    held_out_bits: NotRequired[float]


class Spike(TypedDict):
    step: int
    loss: str  # in nats; as text, since JSON has no NaN
    rolled_back: bool


class TrainingLog(TypedDict):
    steps: int
    passes: float  # epochs
    kept_step: int  # whose weights the run ended with
    start: Point | Json  # before any step, under `keep_best`; or else empty
    kept: Point
    first_loss: float  # in nats
    last_bits: float
    spikes: list[Spike]
    curve: list[Point]
