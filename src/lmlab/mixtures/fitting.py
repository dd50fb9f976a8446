"""Making a mixture: checking its members and fitting their weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.folders import seed_folders
from lmlab.core.params import Config, lookup
from lmlab.core.protocol import Floats
from lmlab.core.stored import Stored, networks_in


class MixtureConfig(Config):
    members: list[str] = Field(min_length=2, max_length=2)
    max_tokens: PositiveInt = 1 << 17  # of the held-out slice; two weights need no more


def shared_params(name: str, members: Sequence[Json]) -> Json:
    """The members' one tokenizer, and the share of the training text that neither has seen."""
    first, second = (
        {"tokenizer": params["tokenizer"], "hold_out": params.get("train", params).get("hold_out")}
        for params in members
    )
    if any(lookup(params, "train.keep_best") for params in members):
        raise LabError(f"mixtures.{name}: a member with keep_best may have seen the held-out slice")
    if first != second or not first["hold_out"]:
        raise LabError(f"mixtures.{name}: members need one tokenizer and one hold_out above 0")
    return first


def paired_seeds(folders: Sequence[Path]) -> list[list[Stored]]:
    """The members of each seed of a mixture. A count model serves every seed."""
    members = [[Stored.read(seed) for seed in seed_folders(folder)] for folder in folders]
    count = min((len(seeds) for seeds in members if networks_in(seeds[0].config)), default=1)
    return [[seeds[index % len(seeds)] for seeds in members] for index in range(count)]


def fit_weights(bits: Floats) -> list[float]:
    """The likeliest weights, by expectation-maximisation over (members, tokens) losses."""
    p = np.exp2(bits.min(0) - bits.astype(np.float64))
    weights = np.full(len(p), 1 / len(p))
    for _ in range(200):
        joint = weights[:, None] * p
        weights = (joint / joint.sum(0)).mean(1)
    return weights.tolist()


def combine(members: list[Stored], weights: list[float], params: Json) -> Stored:
    """One folder's worth of data that holds the members whole."""
    if members[0].tokenizer != members[1].tokenizer:
        raise LabError("a member is older than its tokenizer; run `lmlab repro`")
    first = members[0].config
    about = {
        "kind": "mixture",
        "primer": first["primer"],
        "params": params,
        "size": {key: sum(m.config["size"][key] for m in members) for key in first["size"]},
        "made_from": first.get("made_from", {}),
        "weights": weights,
        "members": [member.config for member in members],
    }
    arrays = {f"{i}/{name}": a for i, m in enumerate(members) for name, a in m.arrays.items()}
    return Stored(about, arrays, members[0].tokenizer)
