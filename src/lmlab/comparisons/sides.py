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
from lmlab.core.folders import SCORES, SEEN_TEXT, seed_folder, text_folder
from lmlab.core.params import lookup
from lmlab.core.protocol import Floats
from lmlab.core.saved import Metadata, trained_networks
from lmlab.core.seen import Mask, has_new
from lmlab.scoring.metrics import Metrics, Summary
from lmlab.scoring.tables import join
from lmlab.scoring.texts import ScoredText

type Reader = Callable[[Path], bytes]  # of the workspace, or of a revision


def _table(contents: bytes) -> Any:
    """In this thread: one of Arrow's that still holds Python's bytes would hang the exit."""
    return pq.ParquetFile(BytesIO(contents), pre_buffer=False).read(use_threads=False)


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


def judged_metrics(summary: Summary) -> Metrics:
    return summary.get("texts", {}).get("test", summary)


def seen_in_scores(name: str, summary: Summary, read: Reader = Path.read_bytes) -> Mask:
    """The characters that the model was trained on, of the text that it is judged on."""
    if "seen" not in (metrics := judged_metrics(summary)):
        return np.zeros(metrics["characters"], bool)
    file = text_folder(SCORES / name, judged_on(summary)) / SEEN_TEXT
    return np.asarray(_table(read(file))["seen"], bool)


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
        yield _table(read(file))


@dataclass(frozen=True)
class Side:
    """A model with unknown words does not pay for their spelling, so its losses are per word,
    and compare only with those of a model that has the same `vocabulary`."""

    config: Metadata  # the first seed's
    losses: Losses
    vocabulary: str | None  # its hash, if it lacks some of the text's words
    text: str  # its name
    seen: float = 0.0  # the share of the text that is left out, since a side was trained on it

    @classmethod
    def of(
        cls, config: Metadata, tables: Iterable[Any], score: Metrics, text: str, seen: Mask
    ) -> Side:
        vocabulary, characters = score.get("vocabulary_sha256"), score["characters"]
        new, share = (~seen, float(seen.mean())) if has_new(seen) else (slice(None), 1.0)
        blocks = np.stack([block_means(bits_by_character(t, characters)[new]) for t in tables])
        blocks *= characters / score["words"] if vocabulary else 1
        seeds = [lookup(each, "params.train.seed") for each in trained_networks(config)]
        luck = seeds, config.get("tokenizer_sha256")
        losses = Losses(
            blocks, bool(seeds), luck if seeds and None not in (*seeds, luck[1]) else None
        )
        return cls(config, losses, vocabulary, text, share)

    @classmethod
    def on(cls, config: Metadata, texts: list[ScoredText], name: str, seen: Mask) -> Side:
        """From one text under each seed's model."""
        tables = [join(text.rows()) for text in texts]
        metrics = texts[0].score(tables[:1]).to_json()
        if vocabulary := texts[0].vocabulary:
            metrics["vocabulary_sha256"] = vocabulary
        return cls.of(config, tables, metrics, name, seen)

    @classmethod
    def scored(
        cls, name: str, summary: Summary, seen: Mask, read: Reader = Path.read_bytes
    ) -> Side:
        text = judged_on(summary)
        tables = token_tables(name, summary, read, text)
        return cls.of(summary, tables, judged_metrics(summary), text, seen)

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
    most = max(a, b, key=lambda name: sides[name].seen)
    if sides[most].seen == 1 or sides[a].seen != sides[b].seen:
        return (
            f"`{most}` or its parent was trained on {sides[most].seen:.0%} of the text, so a "
            "verdict would measure memory; compare on a text that is new to both"
        )
    if sides[a].vocabulary == sides[b].vocabulary:
        return None
    lacking, other = (a, b) if sides[a].vocabulary else (b, a)
    return (
        f"`{lacking}` maps some of the text's words to unknown and does not pay for their "
        f"spelling, so it cannot be compared with `{other}`, which has another vocabulary"
    )


def seen_note(side: Side) -> list[str]:
    note = f"The losses leave out {side.seen:.1%} of the text, which a side was trained on."
    return [note] if 0 < side.seen < 1 else []
