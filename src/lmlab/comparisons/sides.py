"""One side of a comparison: what made a model, and each of its seeds' losses along the text."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lmlab.comparisons.intervals import Losses, block_means
from lmlab.core.folders import SCORES, seed_folder, text_folder
from lmlab.core.params import lookup
from lmlab.core.protocol import Floats
from lmlab.core.saved import Metadata, trained_networks
from lmlab.scoring.metrics import Metrics, Summary
from lmlab.scoring.tables import join
from lmlab.scoring.texts import ScoredText

type Reader = Callable[[Path], bytes]  # of the workspace, or of a revision


def bits_by_character(table: Any, characters: int) -> Floats:
    """Each token's bits spread over its characters, so that tokenizers can differ."""
    edges = np.append(np.asarray(table["offset"]), characters)
    spent = np.append(0, np.cumsum(np.asarray(table["bits"]), dtype=np.float64))
    # Tokens that end a character begun earlier share an edge with the next; take the last.
    last = np.append(edges[1:] != edges[:-1], True)
    return np.diff(np.interp(np.arange(characters + 1), edges[last], spent[last]))


def judged_on(summary: Summary) -> str:
    """Choices are made on the validation text if there is a test text, which leaves that one."""
    return "test" if "test" in summary.get("texts", {}) else "valid"


def top_predictions(name: str, summary: Summary) -> tuple[Floats, NDArray[np.bool_]]:
    """For each validation token, the first seed's confidence and whether it was right."""
    table = next(token_tables(name, summary))
    return np.asarray(table["confidence"]), np.asarray(table["top"]) == np.asarray(table["token"])


def token_tables(
    name: str, summary: Summary, read: Reader = Path.read_bytes, text: str = "valid"
) -> Iterator[Any]:
    """The per-token table of each seed."""
    for index in range(len(summary.get("seeds", [summary]))):  # release 0.1.0 had one
        file = text_folder(seed_folder(SCORES / name, index), text) / "tokens.parquet"
        yield pq.ParquetFile(BytesIO(read(file))).read()


@dataclass(frozen=True)
class Side:
    """A model with unknown words does not pay for their spelling, so its losses are per word,
    and compare only with those of a model that has the same `vocabulary`."""

    config: Metadata  # the first seed's
    losses: Losses
    vocabulary: str | None  # its hash, if it lacks some of the text's words
    text: str  # its name
    text_sha256: str | None

    @classmethod
    def of(cls, config: Metadata, tables: Iterable[Any], score: Metrics, text: str) -> Side:
        vocabulary, characters = score.get("vocabulary_sha256"), score["characters"]
        blocks = np.stack([block_means(bits_by_character(table, characters)) for table in tables])
        blocks *= characters / score["words"] if vocabulary else 1
        seeds = [lookup(each, "params.train.seed") for each in trained_networks(config)]
        luck = seeds, config.get("tokenizer_sha256")
        losses = Losses(
            blocks, bool(seeds), luck if seeds and None not in (*seeds, luck[1]) else None
        )
        return cls(config, losses, vocabulary, text, score.get("text_sha256"))

    @classmethod
    def on(cls, config: Metadata, texts: list[ScoredText], name: str) -> Side:
        """From one text under each seed's model."""
        tables = [join(text.rows()) for text in texts]
        metrics = texts[0].score(tables[:1]).to_json()
        if vocabulary := texts[0].vocabulary:
            metrics["vocabulary_sha256"] = vocabulary
        return cls.of(config, tables, metrics, name)

    @classmethod
    def scored(cls, name: str, summary: Summary, read: Reader = Path.read_bytes) -> Side:
        text = judged_on(summary)
        score = summary if text == "valid" else summary["texts"][text]
        return cls.of(summary, token_tables(name, summary, read, text), score, text)

    @classmethod
    def joined(cls, seeds: list[Side]) -> Side:
        blocks = np.concatenate([each.losses.blocks for each in seeds])
        return replace(seeds[0], losses=replace(seeds[0].losses, blocks=blocks))

    @property
    def unit(self) -> str:
        return "word" if self.vocabulary else "character"

    @property
    def seeds(self) -> list[float]:
        """The loss of each."""
        return self.losses.blocks.mean(1).tolist()


def obstacle(sides: dict[str, Side], a: str, b: str) -> str | None:
    """Why these two cannot be compared, if they cannot."""
    if sides[a].vocabulary == sides[b].vocabulary:
        return None
    lacking, other = (a, b) if sides[a].vocabulary else (b, a)
    return (
        f"`{lacking}` maps some of the text's words to unknown and does not pay for their "
        f"spelling, so it cannot be compared with `{other}`, which has another vocabulary"
    )
