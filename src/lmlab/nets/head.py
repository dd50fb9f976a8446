"""From hidden states to next-token distributions."""

import torch
from torch import Tensor, nn

from lmlab.nets.kernels import linear
from lmlab.nets.layers import Linear


class Head(nn.Module):
    """One softmax, or a mixture of several (Yang et al., 2018)."""

    def __init__(self, hidden: int, vocab_size: int, softmaxes: int, tie: bool) -> None:
        super().__init__()
        self.softmaxes = softmaxes
        self.output = None if tie else Linear(hidden, vocab_size, bias=False)
        if softmaxes > 1:
            self.facets = Linear(hidden, softmaxes * hidden, bias=False)
            self.prior = Linear(hidden, softmaxes, bias=False)

    def centre(self, embeddings: Tensor) -> None:
        """Shift all logits alike, to a mean of 0. Near -100, as in GPT-2, bf16 is too coarse."""
        weight = embeddings if self.output is None else self.output.weight
        self.output = Linear(weight.shape[1], len(weight), bias=False, device="meta")
        self.output.weight = nn.Parameter(weight - weight.mean(0))

    def logits(self, x: Tensor, embeddings: Tensor) -> Tensor:
        """(rows, time, softmaxes, vocabulary), in fp32."""
        if self.softmaxes > 1:
            x = self.facets(x).tanh().unflatten(-1, (self.softmaxes, -1))
        logits = linear(x, embeddings) if self.output is None else self.output(x)
        return (logits if self.softmaxes > 1 else logits[:, :, None]).float()

    def log_probs(self, x: Tensor, logits: Tensor, targets: Tensor | None) -> Tensor:
        """Of the whole vocabulary, or just of `targets` (rows, time, 1)."""
        log_p = logits.log_softmax(-1)
        if targets is not None:
            log_p = log_p.gather(-1, targets[..., None].expand(-1, -1, self.softmaxes, 1))
        if self.softmaxes == 1:
            return log_p.squeeze(2)
        return torch.logsumexp(log_p + self.prior(x).float().log_softmax(-1)[..., None], 2)
