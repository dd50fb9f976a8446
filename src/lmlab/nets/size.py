"""What a network holds and costs."""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
lazy from torch.utils.flop_counter import FlopCounterMode

from lmlab.core.protocol import Tokens
from lmlab.core.saved import Size
from lmlab.nets.inference import as_inputs
from lmlab.nets.network import Network
from lmlab.nets.transformer.moe import MixtureOfExperts


def _parameters(net: nn.Module) -> tuple[int, int]:
    """All of them, and those that a token uses."""
    total = sum(parameter.numel() for parameter in net.parameters())
    idle = sum(m.idle_parameters() for m in net.modules() if isinstance(m, MixtureOfExperts))
    return total, total - idle


def measure(net: Network, tokens: int, length: int) -> Size:
    """Parameters, those that a token uses, and the FLOPs of training on tokens in such windows."""
    config, (total, active) = net.config, _parameters(net)
    # Looking up a row multiplies nothing, but each softmax multiplies by the whole head.
    tables = sum(m.weight.numel() for m in net.modules() if isinstance(m, nn.Embedding))
    head = net.tokens.num_embeddings * config.hidden_size
    body = active - tables - (0 if config.tie else head)
    multiplied = body + config.softmaxes * head
    flops = (6 * multiplied + config.attention_flops(length)) * tokens
    return {"parameters": total, "active": active, "tokens": tokens, "flops": flops}


def measure_by_running(net: nn.Module, tokens: int, window: Tokens) -> Size:
    """The same for any module: its products on a window (1, length), and twice that for gradients.

    The counter does not know the fused kernels of attention and of recurrent layers.
    """
    plain = sdpa_kernel(SDPBackend.MATH)
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with plain, unfused, torch.backends.cudnn.flags(), FlopCounterMode(display=False) as counter:
        net(as_inputs(net, window))
    total, active = _parameters(net)
    flops = 3 * counter.get_total_flops() * tokens // window.size
    return {"parameters": total, "active": active, "tokens": tokens, "flops": flops}
