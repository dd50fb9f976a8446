"""What a network would hold and cost, without allocating it."""

import math
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt

from lmlab.comparisons.scaling.measure import CHINCHILLA
from lmlab.core.errors import LabError
from lmlab.core.folders import TOKENIZERS
from lmlab.core.params import Config, Json, Params, parse
from lmlab.lab import catalogue
from lmlab.models.pretrained.hub import PretrainedConfig
from lmlab.models.pretrained.loading import read_shape
from lmlab.nets.network import AnyArchitecture, ArchitectureConfig, Network
from lmlab.nets.size import measure
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import read_entry
from lmlab.training.settings import Plan

TOKENS_PER_PARAMETER = 20.0  # the rule of thumb from Hoffmann et al. (2022)
Flops = Annotated[float, Field(ge=1, le=1e40)]
Ratio = Annotated[float, Field(ge=1e-3, le=1e9)]


class Costing(Config):
    vocab: Annotated[int, Field(ge=1, le=10**9)] | None = None
    tokens: Annotated[float, Field(gt=0, le=1e20)] | None = None
    bits: int = Field(default=32, ge=1, le=128)  # of each cached number


class Shape(Config):
    """A GPT-2-style transformer."""

    layers: PositiveInt
    width: PositiveInt
    context: PositiveInt
    heads: PositiveInt = 1
    kv_heads: PositiveInt | None = None
    experts: PositiveInt | None = None
    top_k: PositiveInt = 2

    def net(self) -> ArchitectureConfig:
        fields = self.model_dump(include={"layers", "width", "context"})
        fields["attention"] = self.model_dump(include={"heads", "kv_heads"})
        if self.experts:
            fields["moe"] = {"experts": self.experts, "top_k": self.top_k, "renormalise": False}
        return parse(AnyArchitecture, fields | {"family": "transformer", "tie": True}, "")


def _configured(model: str, costing: Costing) -> tuple[ArchitectureConfig, int, int, int]:
    """The net, its vocabulary, its training tokens and the length of its training windows."""
    if catalogue.is_outside(model):
        theirs, shape = read_shape(model)
        return shape, costing.vocab or theirs.vocab_size, 0, shape.context
    if model not in catalogue.known_models():
        raise catalogue.unknown(model)
    if model in (params := Params()).names("pretrained"):
        return _configured(params.get(f"pretrained.{model}", PretrainedConfig).pinned, costing)
    if model in params.names("fine_tuned"):  # its shape is its parent's, so it must be built
        saved, _ = catalogue.read_model(model)
        net = parse(AnyArchitecture, saved.config["params"]["net"], "net")
        length = saved.config["params"]["train"]["length"] or net.context
        vocab = costing.vocab or len(saved.arrays["tokens.weight"])
        return net, vocab, saved.config["size"]["tokens"] or 0, length
    if model not in params.names("networks"):
        raise LabError(f"{model} is not a network; its size is in reports/results.json")
    entry = read_entry(params, model)
    if entry.idea and entry.idea.changes_network:
        raise LabError(f"{model} has an idea's layers, so its size is measured as it trains")
    config = entry.candidates[0]
    train, net = config.train, config.net
    length = train.length or net.context
    if (TOKENIZERS / config.tokenizer).exists():
        catalogue.refuse_stale(TOKENIZERS / config.tokenizer, f"tokenize@{config.tokenizer}")
        data = Dataset.open(config.tokenizer)
        plan = Plan(data, train, net)
        vocab = costing.vocab or len(data.tokenizer.pieces)
        return net, vocab, plan.steps * plan.tokens_a_step, plan.length
    if not costing.vocab or (train.passes and not costing.tokens):
        build = f"lmlab repro tokenize@{config.tokenizer}"
        raise LabError(f"its size depends on the text: run `{build}`, or give --vocab and --tokens")
    return net, costing.vocab, (train.steps or 0) * train.batch * length, length


def size(model: str | None = None, **options: Any) -> Json:
    """Of a network in params.yaml, a checkpoint or a `Shape`, with the options of `Costing`."""
    shape = {key: options.pop(key) for key in list(options) if key not in Costing.model_fields}
    costing = parse(Costing, options, "")
    if model and shape:
        raise LabError(f"{', '.join(shape)} cannot be combined with a model's name")
    if model:
        config, vocab, tokens, length = _configured(model, costing)
    else:
        config, vocab = parse(Shape, shape, "").net(), parse(PositiveInt, costing.vocab, "vocab")
        tokens, length = 0, config.context
    with torch.device("meta"):  # shapes without storage
        net = Network(config, vocab)
    usual = TOKENS_PER_PARAMETER * measure(net, 0, length)["active"]
    costs = measure(net, int(costing.tokens or tokens or usual), length)
    return {**costs, "cache_bytes": config.cache_bytes(costing.bits)}


def optimal_size(budget: float, tokens_per_parameter: float = TOKENS_PER_PARAMETER) -> Json:
    """How to spend `budget = 6 N D` FLOPs, and the loss that Hoffmann et al.'s law gives it."""
    ratio = parse(Ratio, tokens_per_parameter, "tokens_per_parameter")
    budget = parse(Flops, budget, "budget")
    n = math.sqrt(budget / (6 * ratio))
    return {
        "parameters": round(n),
        "tokens": round(ratio * n),
        "loss": float(CHINCHILLA.loss(n, ratio * n)),
    }
