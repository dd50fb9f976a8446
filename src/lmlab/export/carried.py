"""Which networks `transformers` has an equivalent of. What is not listed here has none."""

from typing import Any

from lmlab.core.errors import LabError
from lmlab.core.params import Json, flatten, lookup, parse
from lmlab.nets.network import AnyArchitecture

ANYWHERE = "GPT-2, Llama or Mixtral"
# Options that carry over at any value, or that matter only in training.
FREE = {
    *("layers", "width", "context", "tie", "bias", "rope_base", "norm_eps", "mixers"),
    *("attention.heads", "attention.kv_heads", "attention.window", "mlp.ratio"),
    *("moe.experts", "moe.top_k", "moe.balance_loss", "moe.z_loss", "moe.capacity"),
    *("dropout", "input_dropout", "edge_dropout", "attention.dropout", "mlp.dropout"),
    *("init", "embedding_std"),
}
# The values of `net` that each architecture can express.
COMMON: dict[str, list[Any]] = {
    "family": ["transformer"],
    "copying": [None],
    "bigrams": [0],
    "conv": [0, None],
    "softmaxes": [1],
    "within_documents": [False],
    "positions": ["learned", "rope"],
    "attention.latent": [None],
    "attention.qk_norm": [False],
}
GPT2: dict[str, list[Any]] = {
    "norm": ["layer"],
    "mlp.activation": ["gelu", "gelu-tanh", "relu2"],
    "moe": [None],
}
LLAMA: dict[str, list[Any]] = {"norm": ["rms"], "mlp.activation": ["swiglu"]}
MIXTRAL: dict[str, list[Any]] = LLAMA | {
    "bias": [False],
    "moe.renormalise": [True],
    "moe.shared": [0],
    "moe.bias_step": [0],
}


class NoEquivalent(LabError):
    """A standard class cannot express the network."""


def require(net: Json, allowed: dict[str, list[Any]], architecture: str) -> None:
    for option, values in allowed.items():
        if (value := lookup(net, option)) not in values:
            shown = "" if isinstance(value, dict | list) else f": {value}"
            raise NoEquivalent(f"net.{option}{shown} has no equivalent in {architecture}")


def require_common(net: Json) -> None:
    require(net, COMMON, ANYWHERE)
    require(net, {f"mixers.{i}": ["full"] for i in range(len(net["mixers"]))}, ANYWHERE)
    # An option that a lab has added must be off: at its default, which is none, zero or false.
    config = parse(AnyArchitecture, net, "net")
    chosen = flatten(config.model_dump(exclude_defaults=True))
    known = FREE | {*COMMON, *GPT2, *MIXTRAL}
    for option, value in flatten(config.model_dump()).items():
        if option not in known and (value or option in chosen):
            raise NoEquivalent(f"net.{option}: {value} is not known to carry over to {ANYWHERE}")
