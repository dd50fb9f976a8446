"""Two models that share a tokenizer, interpolated. Either may be a mixture itself."""

from dataclasses import dataclass

import numpy as np

from lmlab.core.protocol import Floats, LanguageModel, State, Tokens
from lmlab.core.saved import SavedModel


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
        SavedModel(config, {n[2:]: a for n, a in arrays if n[0] == str(index)}, mixture.tokenizer)
        for index, config in enumerate(mixture.config["members"])
    ]
