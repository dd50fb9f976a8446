"""What is reported of a model's scores."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Floats
from lmlab.core.saved import Metadata, Spike, TrainingLog

HEADLINE = ("bpc", "bpc_windows", "bpc_new", "bpc_test", "word_perplexity", "word_perplexity_test")


class Metrics(TypedDict, total=False):
    """Of one text. A model that lacks some of its words has no bits per character or byte."""

    bpc: float
    bpb: float
    perplexity: float
    word_perplexity: float
    bits: float
    characters: int
    bytes: int
    tokens: int
    words: int
    unknown: int
    bpc_windows: float
    seen: float  # the share of the text that the model or a parent was trained on, if any
    bpc_new: float  # on the rest
    word_perplexity_new: float
    vocabulary_sha256: str  # if it lacks words: only models that lack the same ones compare
    seeds: list[dict[str, float]]  # the bits per character of each; all else is their mean
    text_sha256: str
    bpc_test: float  # the test text's, beside the validation text's
    word_perplexity_test: float


class Summary(Metrics, Metadata):
    """The validation text's metrics, and the first seed's metadata."""

    texts: dict[str, Metrics]  # any test text, and any further ones
    context: int | None
    vocab_size: int
    cache_bytes: int


class TopPrediction(TypedDict):
    confidence: float
    accuracy: float
    calibration_error: float


class ModelResults(Summary, TopPrediction):
    """A model's entry in reports/results.json."""

    uniform_loss: float
    training: NotRequired[TrainingLog]  # of the first seed
    spikes: NotRequired[list[Spike]]  # of all seeds


def rounded(value: Any) -> Any:
    """Seven digits are all that fp32 arithmetic supports."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def headline(summary: Mapping[str, Any]) -> dict[str, float]:
    """The metrics that `dvc metrics` shows."""
    return {key: rounded(summary[key]) for key in HEADLINE if key in summary}


def top_prediction(confidence: Floats, correct: NDArray[np.bool_], bins: int = 10) -> TopPrediction:
    """Mean confidence, accuracy, and the mean gap between them within bins of confidence."""
    confidence = confidence.astype(np.float64)
    gaps = np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), confidence - correct)
    return {
        "confidence": float(confidence.mean()),
        "accuracy": float(correct.mean()),
        "calibration_error": float(np.abs(gaps).sum() / len(correct)),
    }
