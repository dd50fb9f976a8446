"""Which experts a trained mixture sends the validation text to."""

import numpy as np
import torch
from pydantic import PositiveInt

from lmlab.analysis.routing import describe_layer
from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.inference.network import NetworkModel
from lmlab.nets.transformer.model import TransformerConfig
from lmlab.scoring.tables import write_table
from lmlab.studies.job import Job
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "networks"


class Settings(Config):
    max_tokens: PositiveInt = 1 << 17

    def needs(self, net: Json) -> str | None:
        return None if net.get("moe") else "a network with experts"


def measure(job: Job, settings: Settings) -> Json:
    model = open_model(job)
    assert isinstance(model, NetworkModel) and isinstance(model.net.config, TransformerConfig)
    tokens, context, moe = tokens_of(model), model.net.config.context, model.net.config.moe
    assert moe is not None
    require(len(tokens), context)
    windows = max(min(len(tokens), settings.max_tokens) // context, 1)
    tokens = tokens[: windows * context].astype(np.int64)
    with torch.inference_mode():
        batches = torch.from_numpy(tokens).to(model.device).view(-1, context).split(32)
        passes = [model.net(batch).routings for batch in batches]
    layers = [
        torch.cat([r.chosen for r in each]).cpu().numpy() for each in zip(*passes, strict=True)
    ]
    first_choices = {f"layer_{index}": chosen[:, 0] for index, chosen in enumerate(layers)}
    write_table({"token": tokens} | first_choices, job.folder / "tokens.parquet")
    return {"layers": [describe_layer(tokens, chosen, moe.experts) for chosen in layers]}
