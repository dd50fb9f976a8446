"""Which experts a trained mixture sends the validation text to."""

from typing import TypedDict

import numpy as np
import torch
from pydantic import PositiveInt

from lmlab.core.params import Config, Json
from lmlab.core.protocol import Tokens
from lmlab.core.study import StudyEntry
from lmlab.models.network import NetworkModel
from lmlab.nets.transformer.model import TransformerConfig
from lmlab.scoring.tables import write_table
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "networks"


class Settings(Config):
    max_tokens: PositiveInt = 1 << 17

    def needs(self, net: Json) -> str | None:
        return None if net.get("moe") else "a network with experts"


class Layer(TypedDict):
    load: list[float]
    explained: float
    by_chance: float


class Result(TypedDict):
    layers: list[Layer]


def _entropy(labels: Tokens) -> float:
    p = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(p * np.log2(p)).sum())


def explained(tokens: Tokens, expert: Tokens) -> float:
    """The share of the uncertainty about the expert that knowing the token removes."""
    joint = _entropy(tokens.astype(np.int64) << 32 | expert)
    uncertainty = _entropy(expert)
    return (_entropy(tokens) + uncertainty - joint) / uncertainty if uncertainty else 0.0


def describe_layer(tokens: Tokens, chosen: Tokens, experts: int) -> Layer:
    """`chosen` is (tokens, top_k), first choice first."""
    return {
        "load": (np.bincount(chosen.ravel(), minlength=experts) / chosen.size).tolist(),
        "explained": explained(tokens, chosen[:, 0]),
        "by_chance": explained(np.random.default_rng(0).permutation(tokens), chosen[:, 0]),
    }


def measure(entry: StudyEntry, settings: Settings) -> Result:
    model = open_model(entry)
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
    write_table({"token": tokens} | first_choices, entry.folder / "tokens.parquet")
    return {"layers": [describe_layer(tokens, chosen, moe.experts) for chosen in layers]}
