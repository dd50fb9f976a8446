"""A GRU with a training loop of its own."""

import torch
import torch.nn.functional as F
from torch import nn


class Gru(nn.Module):
    def __init__(self, vocab_size, width=96):
        super().__init__()
        self.tokens, self.head = nn.Embedding(vocab_size, width), nn.Linear(width, vocab_size)
        self.gru = nn.GRU(width, width, batch_first=True)

    def forward(self, tokens):
        return self.head(self.gru(self.tokens(tokens))[0])


def model(vocab_size, context):
    """So that what `train` made can be loaded again."""
    return Gru(vocab_size)


def train(tokens, vocab_size, context, seed, steps=300, lr=0.02, scale=1):
    torch.manual_seed(seed)
    net, steps = Gru(vocab_size), round(scale * steps)
    optimizer = torch.optim.AdamW(net.parameters(), lr)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    windows = tokens.unfold(0, context + 1, 1)
    for _ in range(steps):
        batch = windows[torch.randint(len(windows), (16,))]
        F.cross_entropy(net(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
        decay.step()
    return net
