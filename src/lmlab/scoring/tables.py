"""Per-token tables, and the totals that they add up to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lmlab.core.files import Json, atomic
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.scoring.windows import bits_of, with_targets
from lmlab.tokenizers.tokens import characters_per_token

Columns = dict[str, NDArray[Any]]
ROW_GROUP = 1 << 16


def token_rows(
    tokenizer: Tokenizer, predictions: Iterator[Floats], tokens: Tokens
) -> Iterator[Columns]:
    """The table in parts. `offset` counts the characters that begin before the token."""
    characters, offset = characters_per_token(tokenizer), 0
    for log_p, targets in with_targets(predictions, tokens):
        top, ends = log_p.argmax(1), offset + characters[targets].cumsum()
        yield {
            "token": targets.astype(np.int32),
            "offset": ends - characters[targets],
            "bits": bits_of(log_p, targets),
            "top": top.astype(np.int32),
            "confidence": np.exp2(-bits_of(log_p, top)),
        }
        offset = ends[-1]


def join(parts: Iterable[Columns]) -> Columns:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _arrow(columns: Columns) -> pa.Table:
    # From buffers: `pa.array` would spend a third of a second importing pandas.
    arrays = [
        pa.Array.from_buffers(pa.from_numpy_dtype(c.dtype), len(c), [None, pa.py_buffer(c)])
        for c in map(np.ascontiguousarray, columns.values())
    ]
    return pa.Table.from_arrays(arrays, list(columns))


def written(parts: Iterator[Columns], path: Path) -> Iterator[Columns]:
    """Pass the parts on while they are written to a Parquet file."""
    held = [next(parts)]
    yield held[0]
    with atomic(path) as scratch, pq.ParquetWriter(scratch, _arrow(held[0]).schema) as file:
        for part in parts:
            if sum(len(next(iter(each.values()))) for each in held) >= ROW_GROUP:
                file.write_table(_arrow(join(held)))
                held.clear()
            held.append(part)
            yield part
        file.write_table(_arrow(join(held)))


def write_table(columns: Columns, path: Path) -> Columns:
    return join(written(iter([columns]), path))


@dataclass(frozen=True)
class Score:
    bits: float
    characters: int
    bytes: int
    tokens: int

    @property
    def bpc(self) -> float:
        return self.bits / self.characters

    @property
    def perplexity(self) -> float:
        """Per token, so it compares only models that share a tokenizer."""
        return 2 ** (self.bits / self.tokens)

    def to_json(self) -> Json:
        rates = {"bpc": self.bpc, "bpb": self.bits / self.bytes, "perplexity": self.perplexity}
        return rates | vars(self)


def total(tokenizer: Tokenizer, parts: Iterable[Columns]) -> Score:
    bits, counts = 0.0, np.zeros(len(tokenizer.pieces), np.int64)
    for part in parts:
        bits += float(part["bits"].sum(dtype=np.float64))
        counts += np.bincount(part["token"], minlength=len(counts))
    sizes = characters_per_token(tokenizer), [len(piece) for piece in tokenizer.pieces]
    return Score(bits, int(counts @ sizes[0]), int(counts @ sizes[1]), int(counts.sum()))
