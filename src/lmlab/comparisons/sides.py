"""One side of a comparison: what made a model, and each of its seeds' losses along the text."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from lmlab.analysis.intervals import Losses, block_means
from lmlab.core.files import Json
from lmlab.core.folders import SCORES, seed_folder
from lmlab.core.protocol import Floats
from lmlab.core.stored import networks_in

Reader = Callable[[Path], bytes]  # of the workspace, or of a revision


def bits_by_character(table: Any, characters: int) -> Floats:
    """Each token's bits spread over its characters, so that tokenizers can differ."""
    edges = np.append(np.asarray(table["offset"]), characters)
    spent = np.append(0, np.cumsum(np.asarray(table["bits"]), dtype=np.float64))
    # Tokens that end a character begun earlier share an edge with the next; take the last.
    last = np.append(edges[1:] != edges[:-1], True)
    return np.diff(np.interp(np.arange(characters + 1), edges[last], spent[last]))


def token_tables(name: str, summary: Json, read: Reader = Path.read_bytes) -> Iterator[Any]:
    """The per-token table of each seed."""
    for index in range(len(summary.get("seeds", [summary]))):  # release 0.1.0 had one
        file = seed_folder(SCORES / name, index) / "tokens.parquet"
        yield pq.ParquetFile(BytesIO(read(file))).read()


@dataclass(frozen=True)
class Side:
    config: Json  # the first seed's
    losses: Losses

    @classmethod
    def of(cls, config: Json, tables: Iterable[Any], characters: int) -> "Side":
        blocks = [block_means(bits_by_character(table, characters)) for table in tables]
        return cls(config, Losses(np.stack(blocks), seeded=bool(networks_in(config))))

    @classmethod
    def scored(cls, name: str, summary: Json, read: Reader = Path.read_bytes) -> "Side":
        return cls.of(summary, token_tables(name, summary, read), summary["characters"])

    @property
    def seeds(self) -> list[float]:
        """The loss of each."""
        return self.losses.blocks.mean(1).tolist()
