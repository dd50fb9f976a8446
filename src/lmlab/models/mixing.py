"""Making a mixture: checking its members, and fitting their weights on text that neither saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.errors import LabError
from lmlab.core.files import stored_blocks
from lmlab.core.folders import MODELS, TRAIN, seed_folders
from lmlab.core.params import Config, Json, Runtime, lookup
from lmlab.core.protocol import Floats
from lmlab.core.saved import Metadata, SavedModel, trained_networks
from lmlab.core.seen import union
from lmlab.models.loading import build
from lmlab.scoring.windows import sliding, token_bits
from lmlab.tokenizers.tokens import TrainingTokens, primed

HOLD_OUT = {"ngram": "hold_out", "network": "train.hold_out", "mixture": "hold_out"}  # by kind


class MixtureConfig(Config):
    members: list[str] = Field(min_length=2, max_length=2)
    max_tokens: PositiveInt = 1 << 17  # of the held-out slice; two weights need no more


def shared_params(name: str, members: Sequence[tuple[str, Json]]) -> Json:
    """From each member's kind and params: their one tokenizer, and the share that they hold out."""
    first, second = (
        {"tokenizer": params["tokenizer"], "hold_out": lookup(params, HOLD_OUT[kind])}
        for kind, params in members
    )
    if any(lookup(params, "train.keep_best") for _, params in members):
        raise LabError(f"mixtures.{name}: a member with keep_best may have seen the held-out slice")
    if first != second or not first["hold_out"]:
        raise LabError(f"mixtures.{name}: members need one tokenizer and one hold_out above 0")
    return first


def fit_weights(bits: Floats) -> list[float]:
    """The likeliest weights, by expectation-maximisation over (members, tokens) losses."""
    p = np.exp2(bits.min(0) - bits.astype(np.float64))
    weights = np.full(len(p), 1 / len(p))
    for _ in range(200):
        joint = weights[:, None] * p
        weights = (joint / joint.sum(0)).mean(1)
    return weights.tolist()


def combine(members: list[SavedModel], weights: list[float], params: Json) -> SavedModel:
    """One folder's worth of data that holds the members whole."""
    if members[0].tokenizer != members[1].tokenizer:
        raise LabError("a member is older than its tokenizer; run `lmlab repro`")
    first = members[0].config
    sizes: list[Any] = [member.config["size"] for member in members]
    total: Any = {key: sum(size[key] for size in sizes) for key in first["size"]}
    about: Metadata = {
        "kind": "mixture",
        "tokenizer_kind": first["tokenizer_kind"],
        "primer": first["primer"],
        "params": params,
        "size": total,
        "made_from": first.get("made_from", {}),
        "tokenizer_sha256": first.get("tokenizer_sha256", ""),
        "weights": weights,
        "members": [member.config for member in members],
    }
    arrays = {f"{i}/{name}": a for i, m in enumerate(members) for name, a in m.arrays.items()}
    return SavedModel(about, arrays, members[0].tokenizer, seen=union(m.seen for m in members))


def mix(name: str, config: MixtureConfig, runtime: Runtime) -> list[SavedModel]:
    """A mixture for each seed that the members have. A count model serves every seed."""
    members = [[*map(SavedModel.read, seed_folders(MODELS / each))] for each in config.members]
    firsts = [seeds[0].config for seeds in members]
    shared = shared_params(name, [(first["kind"], first["params"]) for first in firsts])
    seeded = (len(seeds) for seeds in members if trained_networks(seeds[0].config))
    mixtures = []
    for index in range(min(seeded, default=1)):
        pair = [seeds[index % len(seeds)] for seeds in members]
        models = [build(each, runtime, may_train=True) for each in pair]
        train = primed(models[0].tokenizer, models[0].primer, stored_blocks(TRAIN))
        tokens = TrainingTokens(train, shared["hold_out"]).held_out[: config.max_tokens]
        bits = np.stack([token_bits(sliding(model, tokens), tokens) for model in models])
        mixtures.append(combine(pair, fit_weights(bits), config.model_dump() | shared))
    return mixtures
