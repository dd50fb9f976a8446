"""What a network holds and costs."""

from torch import nn

from lmlab.core.saved import Size
from lmlab.nets.network import Network
from lmlab.nets.transformer.moe import MixtureOfExperts


def measure(net: Network, tokens: int, length: int) -> Size:
    """Parameters, those that a token uses, and the FLOPs of training on tokens in such windows."""
    config, modules = net.config, list(net.modules())
    total = sum(parameter.numel() for parameter in net.parameters())
    active = total - sum(m.idle_parameters() for m in modules if isinstance(m, MixtureOfExperts))
    # Looking up a row multiplies nothing, but each softmax multiplies by the whole head.
    tables = sum(m.weight.numel() for m in modules if isinstance(m, nn.Embedding))
    head = net.tokens.num_embeddings * config.hidden_size
    body = active - tables - (0 if config.tie else head)
    multiplied = body + config.softmaxes * head
    flops = (6 * multiplied + config.attention_flops(length)) * tokens
    return {"parameters": total, "active": active, "tokens": tokens, "flops": flops}
