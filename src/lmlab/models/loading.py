"""From saved data to a model that predicts: count tables, a network, or a mixture of two models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmlab.core.errors import LabError
from lmlab.core.params import Json, Runtime
from lmlab.core.probe import mismatch
from lmlab.core.protocol import Floats, LanguageModel, State, Tokens
from lmlab.core.saved import SavedModel
from lmlab.ngram.model import NgramModel
from lmlab.tokenizers.registry import tokenizer_of
lazy from lmlab.models.network import NetworkModel
lazy from lmlab.nets.rope_scaling import composed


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


def members_of(mixture: SavedModel) -> list[SavedModel]:
    arrays = mixture.arrays.items()
    return [
        replace(mixture, config=config, arrays={n[2:]: a for n, a in arrays if n[0] == str(index)})
        for index, config in enumerate(mixture.config["members"])
    ]


def build(saved: SavedModel, runtime: Runtime, **network: Any) -> LanguageModel:
    """`network` has further arguments of `NetworkModel`."""
    tokenizer, primer = tokenizer_of(saved), saved.config["primer"]
    if not 0 <= primer < len(tokenizer.pieces):
        raise LabError(f"the primer, {primer}, is not a token of this model")
    model: LanguageModel
    match saved.config["kind"]:
        case "ngram":
            model = NgramModel(saved.arrays, tokenizer, primer)
        case "network":
            model = NetworkModel(saved, tokenizer, runtime, **network)
        case "mixture":
            members = [build(member, runtime, **network) for member in members_of(saved)]
            model = Mixture(members, saved.config["weights"])
    if "probe" in saved.config and (error := mismatch(saved.config["probe"], model.predict)):
        raise LabError(
            f"this code does not give that model: its probe is off by {error:.3g} nats a token; "
            "use the source that trained it, or train it again"
        )
    return model


def for_sampling(model: LanguageModel, seed: int) -> LanguageModel:
    """A scored text follows the training text, but a sample may be like any part of it."""
    if isinstance(model, Mixture):
        return Mixture([for_sampling(member, seed) for member in model.members], model.weights)
    # Not by its class, since naming that would import torch for a count model.
    return model.after_excerpts(seed) if hasattr(model, "after_excerpts") else model


def extended(saved: SavedModel, extension: Json | None) -> SavedModel:
    """The same weights, to be run on a longer context, where their probe does not hold."""
    if not extension:
        return saved
    if saved.config["kind"] != "network":
        raise LabError("only a network's context can be extended")
    config = saved.config | {"extension": composed(saved.config, extension)}
    config.pop("probe", None)
    return replace(saved, config=config)
