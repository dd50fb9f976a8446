"""What a network remembers between calls, and what its layers share within one."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lmlab.core.protocol import Tokens


class Cache:
    """Keys, values and whatever else layers need of the past. Every tensor has rows first."""

    def __init__(self) -> None:
        self.length = 0  # tokens read so far
        self.tensors: dict[object, Tensor] = {}

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors.values())

    def select(self, rows: Tokens) -> None:
        self.tensors = {key: tensor[rows.tolist()] for key, tensor in self.tensors.items()}

    def extend(self, key: object, new: Tensor, keep: int, dim: int) -> Tensor:
        """The remembered positions followed by `new`. Room for `keep` is allocated once."""
        if not self.length:
            self.tensors[key] = new.new_empty(*new.shape[:dim], keep, *new.shape[dim + 1 :])
        store, held, added = self.tensors[key], min(self.length, keep), new.shape[dim]
        if held + added <= keep:
            store.narrow(dim, held, added).copy_(new)
            return store.narrow(dim, 0, held + added)
        joined = torch.cat([store.narrow(dim, 0, held), new], dim)
        store.copy_(joined.narrow(dim, held + added - keep, keep))
        return joined


class Routing(NamedTuple):
    """What one expert layer did."""

    chosen: Tensor  # (tokens, top_k)
    load: Tensor  # (experts,) the share of all assignments
    dropped: float  # the share of assignments past capacity
    penalty: Tensor  # its term of the training loss


class Packing(NamedTuple):
    """Rows that begin alike have the same hidden states there, which need computing only once."""

    cells: Tensor  # (prefixes,) where each distinct prefix ends, in the flattened (rows, time)
    prefixes: Tensor  # (rows, time) which of them ends at each place; for padding, any


@dataclass
class ForwardState:
    """One call of a network."""

    cache: Cache | None = None
    start: int = 0  # the position of the first new token
    age: Tensor | None = None  # (rows, time) tokens since the document began, where that matters
    routings: list[Routing] = field(default_factory=list)
    packing: Packing | None = None

    def with_past(self, key: object, new: Tensor, keep: int, dim: int = 1) -> Tensor:
        return new if self.cache is None else self.cache.extend(key, new, keep, dim)

    def pack(self, x: Tensor) -> Tensor:
        """From (rows, time, size) to (1, prefixes, size), for layers that take each place alone."""
        return x if self.packing is None else F.embedding(self.packing.cells[None], x.flatten(0, 1))

    def unpack(self, x: Tensor) -> Tensor:
        """Back to (rows, time, size), for layers that look at earlier places."""
        return x if self.packing is None else F.embedding(self.packing.prefixes, x[0])
