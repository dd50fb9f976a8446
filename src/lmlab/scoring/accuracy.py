"""How often a model's top prediction is right, beside how sure it was."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from lmlab.core.protocol import Floats


class TopPrediction(TypedDict):
    confidence: float
    accuracy: float
    calibration_error: float


def top_prediction(confidence: Floats, correct: NDArray[np.bool_], bins: int = 10) -> TopPrediction:
    """Mean confidence, accuracy, and the mean gap between them within bins of confidence."""
    confidence = confidence.astype(np.float64)
    gaps = np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), confidence - correct)
    return {
        "confidence": float(confidence.mean()),
        "accuracy": float(correct.mean()),
        "calibration_error": float(np.abs(gaps).sum() / len(correct)),
    }
