"""The singular values of a model's log-probabilities. One softmax bounds their rank."""

import numpy as np
import torch
from pydantic import PositiveInt

from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.inference.network import NetworkModel
from lmlab.scoring.windows import disjoint
from lmlab.studies.job import Job
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "networks"
ROUNDING = 1e-6  # of the largest singular value: fp32 noise lies well below


class Settings(Config):
    contexts: PositiveInt = 2048


def measure(job: Job, settings: Settings) -> Json:
    model = open_model(job)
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
