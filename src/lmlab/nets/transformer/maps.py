"""The attention weights, which the fused kernels never write out."""

import torch
from torch import Tensor

from lmlab.nets.cache import ForwardState
from lmlab.nets.network import Network
from lmlab.nets.transformer.attend import attend
from lmlab.nets.transformer.attention import Attention


def attention_maps(net: Network, tokens: Tensor, last: int | None = None) -> list[Tensor]:
    """For each attention layer, (rows, heads, queries, keys), with the `last` queries only."""
    maps = []

    def record(layer: Attention, inputs: tuple[Tensor, ForwardState]) -> None:
        x, state = inputs
        q, k, _ = layer.project(x, state)
        # Attention averages values. If each is one-hot for its position, that is the weights.
        one_hot = torch.eye(k.shape[2], device=k.device).expand(*k.shape[:2], -1, -1)
        maps.append(
            attend(q[:, :, -(last or 0) :], k, one_hot, layer.span, state.age, layer.slopes)
        )

    layers = [module for module in net.modules() if isinstance(module, Attention)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    try:
        with torch.inference_mode():
            net(tokens, last=1)
    finally:
        for hook in hooks:
            hook.remove()
    return maps
