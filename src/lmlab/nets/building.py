"""A network for a tokenizer: a new one, or one with a saved model's weights."""

import torch

from lmlab.core.errors import LabError
from lmlab.core.protocol import Tokenizer, eos_token
from lmlab.core.saved import SavedModel
from lmlab.nets.limits import MAX_CONTEXT
from lmlab.nets.network import ArchitectureConfig, Network
from lmlab.nets.rope_scaling import extension_of


class NoSuchPosition(LabError):
    """The model has no way to represent a position that far in."""


def build_network(
    config: ArchitectureConfig, tokenizer: Tokenizer, saved: SavedModel | None = None
) -> Network:
    """A saved model that has been extended reads a multiple of the context of `config`."""
    if saved is None:
        return Network(config, len(tokenizer.pieces), eos_token(tokenizer))
    extension = extension_of(saved.config)
    factor = extension.factor
    if factor > 1 and getattr(config, "positions", None) == "learned":
        raise NoSuchPosition(f"learned positions have no embedding past {config.context}")
    if config.context * factor > MAX_CONTEXT:
        raise LabError(f"{factor} times the context is past the limit of {MAX_CONTEXT:,} tokens")
    held = sum(array.size for array in saved.arrays.values())
    if config.model_copy(update={"context": 1}).rough_parameters() > 10 * held + 1e8:
        raise LabError(f"config.json describes far more than the {held:,} stored weights")

    net = build_network(config.model_copy(update={"context": config.context * factor}), tokenizer)
    net.load_state_dict({name: torch.from_numpy(array) for name, array in saved.arrays.items()})
    extension.apply(net)
    return net
