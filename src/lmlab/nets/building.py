"""A network for a tokenizer: a new one, or one with a saved model's weights; ours, or an idea's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from lmlab.core.errors import Failure, LabError
from lmlab.core.ideas import Idea
from lmlab.core.params import Json, lookup
from lmlab.core.protocol import Tokenizer, Tokens, eos_token
from lmlab.core.saved import Arrays, SavedModel
from lmlab.nets.limits import MAX_CONTEXT
from lmlab.nets.modules import UserNetwork
from lmlab.nets.network import ArchitectureConfig, Network
from lmlab.nets.rope_scaling import extension_of
from lmlab.nets.seeding import built_by_name, seed_everything
from lmlab.nets.transformer.model import Sublayer

type AnyNetwork = Network | UserNetwork


class NoSuchPosition(LabError):
    """The model has no way to represent a position that far in."""


@contextmanager
def running(idea: Idea | None, afresh: bool = False) -> Iterator[None]:
    """Around all use of an idea's code. `torch.compile` would take longer than a small run."""
    if idea is None:
        yield
        return
    with idea.running(afresh), torch.compiler.set_stance("force_eager"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*when there are global hooks")  # ours, which only watch
        yield


def new_network(
    config: ArchitectureConfig, tokenizer: Tokenizer, seed: int, idea: Idea | None, settings: Json
) -> AnyNetwork:
    vocab_size = len(tokenizer.pieces)
    if idea and "model" in idea.functions:
        model = partial(idea.call, "model", settings, vocab_size, config.context)
        return _filled(built_by_name(lambda: UserNetwork(model(), config, vocab_size), seed))
    net = built_by_name(partial(Network, config, vocab_size, eos_token(tokenizer)), seed)
    if idea and "edit" in idea.functions:
        seed_everything(seed, "edit")
        net.unedited = set(net.parameters())
        ours, table = _layers(net), net.tokens.weight
        returned = idea.call("edit", settings, net)
        if isinstance(returned, nn.Module) and returned is not net:
            raise Failure("edit must change the network in place, but it returned another module")
        _carry_state(net, ours)
        if not hasattr(net.tokens, "weight"):  # a tied head reads it, whatever wraps it
            inside = (
                each.weight for each in net.tokens.modules() if isinstance(each, nn.Embedding)
            )
            vars(net.tokens)["weight"] = next(inside, table)
    return _filled(net)


def _layers(net: Network) -> list[nn.Module]:
    """Those that are called with more than `x`, the body first."""
    return [net.body, *(module.layer for module in net.modules() if isinstance(module, Sublayer))]


def _carry_state(net: Network, ours: list[nn.Module]) -> None:
    """Past a user's layer that takes only `x`, to any of ours that it wraps."""
    rest: list[object] = []  # the body's further arguments: the state, and `last`

    def note(_: nn.Module, inputs: tuple[object, ...]) -> None:
        rest[:] = inputs[1:]

    def supply(layer: nn.Module, inputs: tuple[object, ...]) -> tuple[object, ...]:
        return inputs if inputs[1:] else (*inputs, *(rest if layer is ours[0] else rest[:1]))

    net.body.register_forward_pre_hook(note, prepend=True)
    for layer in dict.fromkeys([*ours, *_layers(net)]):
        if not _takes_state(layer):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[:1])
        elif layer in ours:
            layer.register_forward_pre_hook(supply)


def _takes_state(layer: nn.Module) -> bool:
    """A layer of plain PyTorch takes only `x`, and perhaps something optional such as a mask."""
    later = list(signature(layer.forward).parameters.values())[1:2]
    return any(each.name == "state" or each.default is each.empty for each in later)


def _filled(net: AnyNetwork) -> AnyNetwork:
    """A lazy layer makes its parameters when it is first called."""
    if any(map(is_lazy, net.parameters())):
        net.eval()(torch.zeros(1, net.config.context, dtype=torch.long))
    return net.train()


def self_trained(
    config: ArchitectureConfig, vocab_size: int, tokens: Tokens, params: Json, idea: Idea
) -> UserNetwork:
    """By the idea's own loop. `params` are those of the run."""
    seed, scale = params["train"]["seed"], params["train"]["scale"]
    if scale and "scale" not in idea.functions["train"]:
        raise Failure("train has no `scale` argument, so it cannot be run at another budget")
    settings = params["settings"] | ({"scale": scale} if scale else {})
    seed_everything(seed)
    text = torch.from_numpy(tokens.astype(np.int64))
    module = idea.call("train", settings, text, vocab_size, config.context, seed)
    return UserNetwork(module, config, vocab_size)


def stored_network(
    config: ArchitectureConfig, tokenizer: Tokenizer, saved: SavedModel
) -> AnyNetwork:
    """A saved model that has been extended reads a multiple of the context of `config`."""
    extension, params = extension_of(saved.config), saved.config["params"]
    factor = extension.factor
    if factor > 1 and getattr(config, "positions", None) == "learned":
        raise NoSuchPosition(f"learned positions have no embedding past {config.context}")
    if factor > 1 and getattr(config, "family", None) == "module":
        raise NoSuchPosition(f"an idea's own model was built for {config.context} positions")
    if config.context * factor > MAX_CONTEXT:
        raise LabError(f"{factor} times the context is past the limit of {MAX_CONTEXT:,} tokens")
    held = sum(array.size for array in saved.arrays.values())
    if config.model_copy(update={"context": 1}).rough_parameters() > 10 * held + 1e8:
        raise LabError(f"config.json describes far more than the {held:,} stored weights")

    config = config.model_copy(update={"context": config.context * factor})
    if saved.idea:  # with the same seed, since not all that it draws need be in its state
        seed = lookup(params, "train.seed")
        net = new_network(config, tokenizer, seed, saved.idea, params["settings"])
    elif lookup(saved.config, "idea.changes_network"):
        raise LabError("a network that an idea has changed cannot be trained further")
    else:
        net = Network(config, len(tokenizer.pieces), eos_token(tokenizer))
    extension.apply(load_arrays(net, saved.arrays))
    return net


def load_arrays(net: AnyNetwork, arrays: Arrays) -> AnyNetwork:
    net.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return net


def as_arrays(weights: dict[str, Tensor]) -> Arrays:
    """numpy has no bf16, and fp32 holds it exactly."""
    wide = {name: t.float() if t.dtype == torch.bfloat16 else t for name, t in weights.items()}
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in wide.items()}
