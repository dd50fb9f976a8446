"""The attention weights, which the fused kernels never write out."""

from contextlib import ExitStack

import torch
from torch import Tensor

from lmlab.nets.cache import ForwardState
from lmlab.nets.network import Network
from lmlab.nets.transformer.attention import Attention, attend


def attention_maps(net: Network, tokens: Tensor, last: int = 0) -> list[Tensor]:
    """For each attention layer, (rows, heads, queries, keys), with all or the `last` queries."""
    maps = []

    def record(layer: Attention, inputs: tuple[Tensor, ForwardState]) -> None:
        x, state = inputs
        q, k, _ = layer.project(x, state)
        # Attention averages values. If each is one-hot for its position, that is the weights.
        one_hot = torch.eye(k.shape[2], device=k.device).expand(*k.shape[:2], -1, -1)
        maps.append(attend(q[:, :, -last:], k, one_hot, layer.span, state.age, layer.slopes))

    with ExitStack() as hooks, torch.inference_mode():
        for layer in (module for module in net.modules() if isinstance(module, Attention)):
            hooks.enter_context(layer.register_forward_pre_hook(record))
        net(tokens, last=1)
    return maps
