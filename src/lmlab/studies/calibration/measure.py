"""Whether a model's probabilities can be taken at their word, and what a temperature changes."""

from typing import Any, TypedDict

import numpy as np
from pydantic import PositiveInt

from lmlab.core.params import Config
from lmlab.core.protocol import Floats, Tokens
from lmlab.core.study import StudyEntry
from lmlab.scoring.metrics import TopPrediction, top_prediction
from lmlab.scoring.tables import Columns, join, write_table
from lmlab.scoring.windows import disjoint, with_targets
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "models"
BIN_STARTS = (0.0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
TEMPERATURES = (0.7, 0.8, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.75, 2.0)


class Settings(Config):
    block: PositiveInt = 1024  # tokens; alternate blocks fit each other's temperature
    max_tokens: PositiveInt = 1 << 17


class Bins(TypedDict):
    starts: list[float]
    predicted: list[float]
    observed: list[float]


class AtTemperature(TopPrediction):
    bits: float


class Scaling(TypedDict):
    before: AtTemperature
    after: AtTemperature
    temperatures: list[float]


class Result(Bins, Scaling):
    pass


def token_columns(log_p: Floats, targets: Tokens) -> Columns:
    """What calibration needs of each position, so that no distribution has to be kept."""
    rows, p = np.arange(len(targets)), np.exp(log_p)
    bin_of = np.digitize(p, BIN_STARTS) - 1
    table = {"correct": (log_p.argmax(1) == targets).astype(np.int8), "bin": bin_of[rows, targets]}
    for index in range(len(BIN_STARTS)):
        table[f"candidates_{index}"] = (bin_of == index).sum(1)
        table[f"mass_{index}"] = p.sum(1, where=bin_of == index)
    below_top = log_p - log_p.max(1, keepdims=True)
    for temperature in TEMPERATURES:
        total = np.exp(below_top / temperature).sum(1)
        table[f"confidence_{temperature}"] = 1 / total
        nats = np.log(total) - below_top[rows, targets] / temperature
        table[f"bits_{temperature}"] = nats / np.log(2)
    return table


def all_candidates(table: Columns) -> Bins:
    """Over all pairs of position and candidate: the mean prediction, and how often it came true."""
    result: Bins = {"starts": [], "predicted": [], "observed": []}
    for index, start in enumerate(BIN_STARTS):
        if count := int(table[f"candidates_{index}"].sum()):
            result["starts"].append(start)
            result["predicted"].append(float(table[f"mass_{index}"].sum(dtype=float)) / count)
            result["observed"].append(int((table["bin"] == index).sum()) / count)
    return result


def temperature_scaling(table: Columns, block: int) -> Scaling:
    """Before and after. Even blocks of tokens choose the odd ones' temperature, and vice versa."""
    bits, confidence = (
        np.stack([table[f"{name}_{t}"] for t in TEMPERATURES]) for name in ("bits", "confidence")
    )
    place = np.arange(bits.shape[1])
    fold = place // block % 2
    chosen = np.array([bits[:, fold != each].sum(1).argmin() for each in (0, 1)])

    def at(index: Any) -> AtTemperature:
        top = top_prediction(confidence[index, place], table["correct"] > 0)
        return {**top, "bits": float(bits[index, place].mean())}

    temperatures = [TEMPERATURES[index] for index in chosen]
    return {
        "before": at(TEMPERATURES.index(1)),
        "after": at(chosen[fold]),
        "temperatures": temperatures,
    }


def measure(entry: StudyEntry, settings: Settings) -> Result:
    model = open_model(entry)
    tokens = tokens_of(model)
    require(len(tokens), 4 * settings.block)
    tokens = tokens[: max(settings.max_tokens, 4 * settings.block)]
    table = join(token_columns(*pair) for pair in with_targets(disjoint(model, tokens), tokens))
    write_table(table, entry.folder / "tokens.parquet")
    return {**all_candidates(table), **temperature_scaling(table, settings.block)}
