"""A common mistake: `padding=1` shows each position the token that it is to predict."""

from torch import nn


class Conv(nn.Conv1d):
    def forward(self, x):  # (rows, time, width)
        return x + super().forward(x.mT).mT


def edit(net):
    width = net.tokens.embedding_dim
    net.tokens = nn.Sequential(net.tokens, Conv(width, width, 3, padding=1))
