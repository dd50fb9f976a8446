"""Minimal pairs: how often a model gives the acceptable sentence fewer bits than the other."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import pyarrow as pa

from lmlab.core.errors import LabError
from lmlab.core.params import Json
from lmlab.core.progress import printable, progress
from lmlab.corpus.read import named
from lmlab.corpus.rows import read_batches
from lmlab.corpus.settings import ReadOptions
from lmlab.rows.texts import Batch, Reading, checked, lengths, within

SENTENCES = ("sentence_good", "sentence_bad")
GROUPS = ("group", "phenomenon", "category", "condition", "linguistics_term", "uid")
TIE = 1e-4  # bits; a smaller difference is rounding
MAX_SHOWN = 10
Z = NormalDist().inv_cdf(0.975)


def accuracy(right: list[bool]) -> Json:
    """With Wilson's 95% interval, which holds for few pairs and near 0 or 1."""
    count, share = len(right), sum(right) / len(right)
    middle = (count * share + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(count * share * (1 - share) + Z**2 / 4) / (count + Z**2)
    low, high = max(middle - reach, 0.0), min(middle + reach, 1.0)
    return {"accuracy": share, "pairs": count, "low": low, "high": high}


@dataclass(frozen=True)
class Pairs:
    """A tie is a failure. A pair that could not be scored is not among the `pairs`."""

    accuracy: float
    pairs: int
    low: float
    high: float
    ties: int
    groups: dict[str, dict[str, Json]]  # by column, then by its value
    failures: list[Json]
    unscored: list[Json]

    def to_json(self) -> Json:
        return dict(vars(self))

    def describe(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        interval = f"95% interval {self.low:.1%} to {self.high:.1%}"
        yield f"Accuracy: {self.accuracy:.1%} of {self.pairs:,} pairs ({interval})"
        if self.ties:
            yield f"Ties, which count as failures: {self.ties:,}"
        if self.unscored:
            first = "row {row}: {error}".format_map(self.unscored[0])
            yield f"Pairs that could not be scored: {len(self.unscored):,}; the first is {first}"
        for column, groups in self.groups.items():
            yield from ["", f"By {column}:"]
            for name, group in groups.items():
                figures = "{accuracy:7.1%} ({low:6.1%} to {high:6.1%}) of {pairs:<6,}"
                yield f"{figures.format_map(group)} {name}"
        if self.failures:
            yield from ["", f"Failures: {len(self.failures):,}. The widest, in bits:"]
        widest = sorted(self.failures, key=lambda pair: pair["bits_bad"] - pair["bits_good"])
        for pair in widest[:MAX_SHOWN]:
            yield "{bits_good:8.2f}   {sentence_good}".format_map(pair)
            yield "{bits_bad:8.2f} * {sentence_bad}".format_map(pair)
        if len(widest) > MAX_SHOWN:
            yield "--json lists them all."


def _cells(table: pa.Table, path: Path) -> tuple[list[Any], dict[str, list[Any]]]:
    """The sentences, with each pair's two side by side, and the columns of groups."""
    names = {"_".join(name.casefold().split()): name for name in table.column_names}
    if not names.keys() >= set(SENTENCES):
        found = named([*map(repr, table.column_names)])
        raise LabError(f"{path} needs the columns sentence_good and sentence_bad; it has {found}")
    good, bad = (table[names[name]].to_pylist() for name in SENTENCES)
    groups = {names[name]: table[names[name]].to_pylist() for name in GROUPS if name in names}
    return [*pair for pair in zip(good, bad, strict=True)], groups


def _scored(reading: Reading, cells: list[Any]) -> Iterator[Json]:
    """A pair stays in one batch, where the start that its sentences share is read once."""
    texts, faults = checked(cells)
    texts = [text.strip() for text in texts]  # a space after a CSV's comma would decide a pair
    faults = {row: "the text is empty" for row, text in enumerate(texts) if not text} | faults
    for pairs in reading.batches(lengths(texts).reshape(-1, 2).sum(1)):
        part = slice(2 * pairs.start, 2 * pairs.stop)
        batch = Batch(reading, texts[part], within(faults, part))
        own, bits = texts[part], batch.bits.tolist()
        for good in range(0, len(own), 2):
            pair: Json = {"sentence_good": own[good], "sentence_bad": own[good + 1]}
            if error := batch.faults.get(good) or batch.faults.get(good + 1):
                yield pair | {"error": error}
            else:
                yield pair | {"bits_good": bits[good], "bits_bad": bits[good + 1]}


def score_pairs(reading: Reading, path: Path, options: ReadOptions) -> Pairs:
    right: list[bool] = []
    by_group: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    failures: list[Json] = []
    unscored: list[Json] = []
    with progress("pairs") as bar:
        for table in read_batches(path, options):
            cells, groups = _cells(table, path)
            for index, scored in enumerate(_scored(reading, cells)):
                pair = {"row": len(right) + len(unscored)} | scored
                bar.update()
                if "error" in pair:
                    unscored.append(pair)
                    continue
                right.append(pair["bits_bad"] - pair["bits_good"] > TIE)
                if not right[-1]:
                    failures.append(pair)
                for column, values in groups.items():
                    name = "" if values[index] is None else str(values[index])
                    by_group[column][name].append(right[-1])
    if not right:
        why = f"; row 0: {unscored[0]['error']}" if unscored else ""
        raise LabError(f"{path} has no sentence_good and sentence_bad that can be scored{why}")
    return Pairs(
        **accuracy(right),
        ties=sum(abs(pair["bits_bad"] - pair["bits_good"]) <= TIE for pair in failures),
        groups={
            column: {name: accuracy(groups[name]) for name in sorted(groups)}
            for column, groups in by_group.items()
        },
        failures=failures,
        unscored=unscored,
    )
