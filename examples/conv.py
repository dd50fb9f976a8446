"""Before each sublayer, blend every position with the two before it."""

import torch.nn.functional as F
from torch import nn


class CausalConv(nn.Conv1d):
    def forward(self, x):  # (rows, time, width)
        past = F.pad(x.mT, (self.kernel_size[0] - 1, 0))
        return x + super().forward(past).mT


def edit(net, size=3):
    width = net.tokens.embedding_dim
    for sublayer in net.body.sublayers:
        conv = CausalConv(width, width, size, groups=width, bias=False)
        nn.init.zeros_(conv.weight)
        sublayer.norm = nn.Sequential(sublayer.norm, conv)
