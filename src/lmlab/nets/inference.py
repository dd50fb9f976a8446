"""Asking any network for predictions, with arrays in and out."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from lmlab.core.protocol import Floats, Tokens


def device_of(net: nn.Module) -> torch.device:
    return next(chain(net.parameters(), net.buffers()), torch.zeros(0)).device


def as_inputs(net: nn.Module, tokens: Tokens) -> Tensor:
    return torch.from_numpy(tokens.astype(np.int64)).to(device_of(net))


@torch.no_grad()
def log_probs(net: nn.Module, tokens: Tokens) -> Floats:
    return net(as_inputs(net, tokens)).log_probs.cpu().numpy()
