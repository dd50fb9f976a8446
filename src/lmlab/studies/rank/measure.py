"""The singular values of a model's log-probabilities. One softmax bounds their rank."""

from typing import TypedDict

import numpy as np
import torch
from pydantic import PositiveInt

from lmlab.core.params import Config
from lmlab.core.study import StudyEntry
from lmlab.models.network import NetworkModel
from lmlab.scoring.windows import disjoint
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "networks"
ROUNDING = 1e-6  # of the largest singular value: fp32 noise lies well below


class Settings(Config):
    contexts: PositiveInt = 2048


class Result(TypedDict):
    rank: int
    bound: int
    threshold: float
    shape: list[int]  # contexts, vocabulary
    values: list[float]


def measure(entry: StudyEntry, settings: Settings) -> Result:
    model = open_model(entry)
    assert isinstance(model, NetworkModel)
    tokens, bound = tokens_of(model), model.net.config.hidden_size + 1
    require(len(tokens), 2 * bound)  # with fewer contexts, no model could pass the bound
    tokens = tokens[: max(settings.contexts, 2 * bound) + 1]
    log_p = np.concatenate(list(disjoint(model, tokens)), dtype=np.float64)
    values = torch.linalg.svdvals(torch.from_numpy(log_p))
    values = values / values[0]
    return {
        "rank": int((values > ROUNDING).sum()),
        "bound": bound,
        "threshold": ROUNDING,
        "shape": list(log_p.shape),
        "values": values[: 4 * bound].tolist(),
    }
