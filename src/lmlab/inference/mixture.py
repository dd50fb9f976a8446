"""Two models that share a tokenizer, interpolated. Either may be a mixture itself."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.folders import Stored
from lmlab.core.params import Config
from lmlab.core.protocol import Floats, LanguageModel, State, Tokens


class MixtureConfig(Config):
    members: list[str] = Field(min_length=2, max_length=2)


@dataclass(frozen=True)
class States:
    parts: list[State]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def select(self, rows: Tokens) -> None:
        for part in self.parts:
            part.select(rows)


class Mixture:
    def __init__(self, members: list[LanguageModel], weights: list[float]) -> None:
        self.members, self.weights = members, weights
        self.tokenizer, self.primer = members[0].tokenizer, members[0].primer
        self.context = min((m.context for m in members if m.context), default=None)

    def start(self) -> States:
        return States([member.start() for member in self.members])

    def predict(
        self, tokens: Tokens, state: States | None = None, last: int | None = None
    ) -> Floats:
        p = sum(
            weight * np.exp(member.predict(tokens, state and state.parts[index], last))
            for index, (member, weight) in enumerate(zip(self.members, self.weights, strict=True))
        )
        return np.log(np.maximum(p, np.finfo(np.float32).tiny))


def fit_weights(bits: Floats) -> list[float]:
    """The likeliest weights, by expectation-maximisation over (members, tokens) losses."""
    p = np.exp2(bits.min(0) - bits.astype(np.float64))
    weights = np.full(len(p), 1 / len(p))
    for _ in range(200):
        joint = weights[:, None] * p
        weights = (joint / joint.sum(0)).mean(1)
    return weights.tolist()


def combine(members: list[Stored], weights: list[float], config: MixtureConfig) -> Stored:
    """One folder's worth of data that holds the members whole."""
    first = members[0].config
    about = {
        "kind": "mixture",
        "primer": first["primer"],
        "params": config.model_dump() | {"tokenizer": first["params"]["tokenizer"]},
        "size": {key: sum(m.config["size"][key] for m in members) for key in first["size"]},
        "weights": weights,
        "members": [member.config for member in members],
    }
    arrays = {f"{i}/{name}": a for i, m in enumerate(members) for name, a in m.arrays.items()}
    return Stored(about, arrays, members[0].tokenizer)


def members_of(mixture: Stored) -> list[Stored]:
    arrays = mixture.arrays.items()
    return [
        Stored(config, {n[2:]: a for n, a in arrays if n[0] == str(index)}, mixture.tokenizer)
        for index, config in enumerate(mixture.config["members"])
    ]


def _held_out(config: Json) -> float:
    if config["kind"] == "mixture":
        return _held_out(config["members"][0])
    return config["params"].get("train", config["params"])["hold_out"]


def shared_slice(name: str, members: list[Stored]) -> float:
    """The share of the training text that neither member has seen."""
    if members[0].tokenizer != members[1].tokenizer:
        raise LabError(f"the members of mixtures.{name} have different tokenizers")
    first, second = (_held_out(member.config) for member in members)
    if not first or first != second:
        raise LabError(f"the members of mixtures.{name} need one hold_out, above 0")
    return first
