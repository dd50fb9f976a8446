"""Letting tokens that are spelled alike learn together.

To a plain table, "The", "the" and " the" are unrelated. In training, each row here is its own
vector plus those of its traits, such as its last two letters. Afterwards the sums are stored as an
ordinary table, so the trained network is no larger and no slower.
"""

from collections.abc import Hashable
from operator import attrgetter

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from lmlab.core.errors import Failure
from lmlab.nets.network import Network


def traits(piece: bytes) -> list[Hashable]:
    text = piece.decode(errors="surrogateescape")
    letters = text.strip() or text
    shape = text[:1].isspace(), letters[:1].isupper(), letters[1:].isupper(), len(text)
    folded = letters.lower()
    return [folded, folded[:1], folded[:2], folded[-1:], folded[-2:], shape]


class Spelling(nn.Module):
    traits: Tensor

    def __init__(self, pieces: list[bytes], width: int, scale: float) -> None:
        super().__init__()
        rows: dict[Hashable, int] = {}
        found = [[rows.setdefault(t, len(rows)) for t in enumerate(traits(p))] for p in pieces]
        self.register_buffer("traits", torch.tensor(found), persistent=False)
        self.vectors, self.scale = nn.Parameter(torch.zeros(len(rows), width)), scale

    def forward(self, table: Tensor) -> Tensor:
        return table + self.scale * F.embedding_bag(self.traits, self.vectors, mode="sum")


def share_spelling(net: Network, pieces: list[bytes], scale: float) -> None:
    for table in (each for each in (net.tokens, net.head.output) if each is not None):
        if not isinstance(table, nn.Embedding | nn.Linear):
            raise Failure("train.spelling needs net.tokens and net.head.output as they were")
        spelling = Spelling(pieces, table.weight.shape[1], scale).to(table.weight.device)
        parametrize.register_parametrization(table, "weight", spelling)


def plain_weights(net: nn.Module) -> dict[str, Tensor]:
    """The state dict, with the sums in place of any shared spelling."""
    weights = net.state_dict()
    for name in [name for name, module in net.named_modules() if isinstance(module, Spelling)]:
        table = name.removesuffix(".parametrizations.weight.0")
        weights = {key: t for key, t in weights.items() if not key.startswith(f"{table}.param")}
        weights[f"{table}.weight"] = attrgetter(f"{table}.weight")(net).detach()
    return weights
