"""Per-token tables, and the totals that they add up to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lmlab.core.errors import LabError
from lmlab.core.files import atomic
from lmlab.core.protocol import Floats, LanguageModel, Tokenizer, Tokens
from lmlab.ngram.lookup import Lookup
from lmlab.ngram.model import NgramModel
from lmlab.scoring.metrics import Metrics
from lmlab.scoring.windows import (
    PUBLISHED_WINDOW,
    bits_of,
    disjoint,
    sliding,
    sliding_bits,
    with_targets,
)
from lmlab.tokenizers.tokens import characters_per_token

type Columns = dict[str, NDArray[Any]]
TOKEN_COLUMNS = {"token", "offset", "bits", "top", "confidence"}
ROW_GROUP = 1 << 16
COUNTED_AT_ONCE = 1 << 19  # tokens; the more there are, the more of them share a context


def _from_distributions(predictions: Iterator[Floats], tokens: Tokens) -> Iterator[Columns]:
    for log_p, targets in with_targets(predictions, tokens):
        top = log_p.argmax(1)
        yield {
            "token": targets.astype(np.int32),
            "bits": bits_of(log_p, targets),
            "top": top.astype(np.int32),
            "confidence": np.exp2(-bits_of(log_p, top)),
        }


def _from_counts(model: NgramModel, tokens: Tokens, window: int, top: bool) -> Iterator[Columns]:
    """The same columns with no distribution written out. Each window starts with no context."""
    for start in range(1, len(tokens), COUNTED_AT_ONCE):
        places = np.arange(start, min(start + COUNTED_AT_ONCE, len(tokens)))
        lookup = Lookup(model, tokens, places, reach=(places - 1) % window + 1)
        bits = -np.log2(lookup.likelihoods())
        part = {"token": tokens[places].astype(np.int32), "bits": bits.astype(np.float32)}
        if top:
            best, confidence = lookup.top_predictions()
            part |= {"top": best.astype(np.int32), "confidence": confidence.astype(np.float32)}
        yield part


def _with_offsets(tokenizer: Tokenizer, parts: Iterator[Columns]) -> Iterator[Columns]:
    """`offset` counts the characters that begin before the token."""
    characters, offset = characters_per_token(tokenizer), 0
    for part in parts:
        widths = characters[part["token"]]
        ends = offset + widths.cumsum()
        yield {"token": part["token"], "offset": ends - widths} | part
        offset = int(ends[-1])


def token_rows(
    tokenizer: Tokenizer, predictions: Iterator[Floats], tokens: Tokens
) -> Iterator[Columns]:
    """The table of these predictions, in parts."""
    return _with_offsets(tokenizer, _from_distributions(predictions, tokens))


def model_rows(
    model: LanguageModel, tokens: Tokens, in_windows: bool = False, top: bool = True
) -> Iterator[Columns]:
    """A model's table, in parts. Without `top` it may lack that column and `confidence`."""
    if isinstance(model, NgramModel):
        parts = _from_counts(model, tokens, PUBLISHED_WINDOW if in_windows else len(tokens), top)
    elif top or in_windows:
        parts = _from_distributions((disjoint if in_windows else sliding)(model, tokens), tokens)
    else:
        scored = with_targets(sliding_bits(model, tokens), tokens)
        parts = ({"token": targets.astype(np.int32), "bits": bits} for bits, targets in scored)
    return _with_offsets(model.tokenizer, parts)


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


def write_table(columns: Columns, path: Path) -> None:
    with atomic(path) as scratch:
        pq.write_table(_arrow(columns), scratch)


def read_table(path: Path) -> Columns:
    table = pq.ParquetFile(path).read()
    return {name: np.asarray(table[name]) for name in table.column_names}


@dataclass(frozen=True)
class Score:
    bits: float
    characters: int
    bytes: int
    tokens: int
    words: int = 0  # line ends included; 0 if spaces do not part the text's words
    unknown: int = 0  # words that the model maps to its unknown-word token

    @property
    def bpc(self) -> float:
        if self.unknown:
            raise LabError(
                f"the model lacks {self.unknown:,} of the text's words and does not pay for their "
                "spelling, so it has no bits per character here"
            )
        return self.bits / self.characters

    @property
    def perplexity(self) -> float:
        """Per token, so it compares only models that share a tokenizer."""
        return 2 ** (self.bits / self.tokens)

    @property
    def word_perplexity(self) -> float | None:
        """Under any tokenizer, if the text has words."""
        return 2 ** (self.bits / self.words) if self.words else None

    def to_json(self) -> Metrics:
        """The metrics that apply."""
        metrics: Metrics = {} if self.unknown else {"bpc": self.bpc, "bpb": self.bits / self.bytes}
        metrics["perplexity"] = self.perplexity
        if self.word_perplexity:
            metrics["word_perplexity"] = self.word_perplexity
        counts: Any = {k: v for k, v in vars(self).items() if v or k not in ("words", "unknown")}
        return metrics | counts

    def describe(self) -> str:
        if self.unknown:
            lacking = f"{self.unknown:,} of {self.tokens:,} words are unknown"
            return f"a perplexity of {self.perplexity:,.2f} a word ({lacking})"
        return f"{self.bpc:.4f} bits a character"


def total_bits(parts: Iterable[Columns]) -> float:
    return sum(float(part["bits"].sum(dtype=np.float64)) for part in parts)
