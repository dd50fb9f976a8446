"""What Hugging Face calls our transformer's weights. Exporting and loading both read this table."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lmlab.core.saved import Arrays
from lmlab.nets.transformer.model import TransformerConfig

HEAD = "lm_head"
ACTIVATIONS = {"gelu": "gelu", "gelu-tanh": "gelu_new", "relu2": "relu2"}  # ours, then GPT-2's


@dataclass(frozen=True)
class Layer:
    """One of our layers, whose rows are those of one or more of theirs."""

    ours: str
    theirs: list[str]
    cuts: list[int] = field(default_factory=list)  # where to part the rows, if not evenly
    transposed: bool = False


def _gpt2(net: TransformerConfig) -> Iterator[Layer]:
    yield Layer("tokens", ["transformer.wte"])
    yield Layer("body.learned", ["transformer.wpe"])
    yield Layer("body.norm", ["transformer.ln_f"])
    for block in range(net.layers):
        theirs = f"transformer.h.{block}"
        for half, (kind, first) in enumerate([("attn", "c_attn"), ("mlp", "c_fc")]):
            ours = f"body.sublayers.{2 * block + half}"
            yield Layer(f"{ours}.norm", [f"{theirs}.ln_{half + 1}"])
            yield Layer(f"{ours}.layer.input", [f"{theirs}.{kind}.{first}"], transposed=True)
            yield Layer(f"{ours}.layer.output", [f"{theirs}.{kind}.c_proj"], transposed=True)


def _llama(net: TransformerConfig) -> Iterator[Layer]:
    """Mixtral is Llama with experts."""
    keys = net.attention.cached_per_position(net.width) // 2
    yield Layer("tokens", ["model.embed_tokens"])
    yield Layer("body.norm", ["model.norm"])
    for block in range(net.layers):
        theirs = f"model.layers.{block}"
        mixer, mlp = f"body.sublayers.{2 * block}", f"body.sublayers.{2 * block + 1}"
        qkv = [f"{theirs}.self_attn.{letter}_proj" for letter in "qkv"]
        yield Layer(f"{mixer}.norm", [f"{theirs}.input_layernorm"])
        yield Layer(f"{mixer}.layer.input", qkv, cuts=[net.width, net.width + keys])
        yield Layer(f"{mixer}.layer.output", [f"{theirs}.self_attn.o_proj"])
        yield Layer(f"{mlp}.norm", [f"{theirs}.post_attention_layernorm"])
        if not net.moe:
            yield Layer(f"{mlp}.layer.input", [f"{theirs}.mlp.gate_proj", f"{theirs}.mlp.up_proj"])
            yield Layer(f"{mlp}.layer.output", [f"{theirs}.mlp.down_proj"])
            continue
        yield Layer(f"{mlp}.layer.router", [f"{theirs}.block_sparse_moe.gate"])
        for index in range(net.moe.experts):
            ours = f"{mlp}.layer.experts.{index}"
            expert = f"{theirs}.block_sparse_moe.experts.{index}"
            yield Layer(f"{ours}.input", [f"{expert}.w1", f"{expert}.w3"])
            yield Layer(f"{ours}.output", [f"{expert}.w2"])


def _tensors(net: TransformerConfig) -> Iterator[tuple[str, list[str], Layer]]:
    """Our name and theirs for each weight, and for each bias that there may be."""
    layers = list(_gpt2(net) if net.positions == "learned" else _llama(net))
    if not net.tie:
        layers.append(Layer("head.output", [HEAD]))
    for layer in layers:
        for part in ("weight", "bias"):
            yield f"{layer.ours}.{part}", [f"{name}.{part}" for name in layer.theirs], layer


def to_theirs(net: TransformerConfig, ours: Arrays) -> Arrays:
    """Each array is taken out of `ours`, so what is left there has no place."""
    theirs: Arrays = {}
    for name, names, layer in _tensors(net):
        if name in ours:
            pieces = np.split(ours.pop(name), layer.cuts or len(names))
            for their_name, piece in zip(names, pieces, strict=True):
                theirs[their_name] = piece.T if layer.transposed else piece
    return theirs


def to_ours(net: TransformerConfig, theirs: Arrays) -> Arrays:
    """The inverse of `to_theirs`."""
    ours: Arrays = {}
    for name, names, layer in _tensors(net):
        if names[0] in theirs:
            joined = np.concatenate([theirs.pop(each) for each in names])
            ours[name] = np.ascontiguousarray(joined.T if layer.transposed else joined)
    return ours
