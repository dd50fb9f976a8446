"""How evenly the first seed of each side used its experts during training."""

from typing import TypedDict

import numpy as np

from lmlab.core.files import read_json
from lmlab.core.folders import TRAINING
from lmlab.core.params import lookup
from lmlab.scoring.metrics import ModelResults


class Load(TypedDict):
    steps: list[int]
    last_layer: list[list[float]]  # at those steps, each expert's share of the assignments
    busiest: float  # at the end, as a multiple of the even load, averaged over layers
    dropped: float  # the share of assignments past capacity


def _load(name: str, model: ModelResults, experts: int) -> Load:
    steps = [point["step"] for point in model["training"]["curve"]]
    history = np.reshape(read_json(TRAINING / name / "experts.json"), (len(steps), -1, 1 + experts))
    dropped, load = history[..., 0], history[..., 1:]  # (legs, layers), (legs, layers, experts)
    return {
        "steps": steps,
        "last_layer": load[:, -1].round(4).tolist(),
        "busiest": float(load[-1].max(1).mean() * experts),
        "dropped": float(dropped.mean()),
    }


def measure(models: dict[str, ModelResults]) -> dict[str, Load]:
    experts = {name: lookup(model, "params.net.moe.experts") for name, model in models.items()}
    return {name: _load(name, models[name], count) for name, count in experts.items() if count}
