"""The part of a network that is told about the experts, and shares probability with them."""

import numpy as np
import torch
from torch import Tensor, nn

from lmlab.core.protocol import Tokens
from lmlab.nets.cache import ForwardState
from lmlab.nets.counts.experts import CountsConfig
from lmlab.nets.counts.reading import Reading
from lmlab.nets.counts.recency import recency_boost
from lmlab.nets.counts.rehearsal import Rehearsed, rehearse
from lmlab.nets.counts.repeats import without_repeats
from lmlab.nets.counts.tables import Tables
from lmlab.nets.layers import Linear, gate_shares


class Counts(nn.Module):
    def __init__(self, config: CountsConfig, vocab_size: int, width: int, hidden: int) -> None:
        super().__init__()
        self.config, self.vocab_size = config, vocab_size
        self.hint = Linear(len(config.experts), width, bias=False)
        self.latest = nn.Embedding(vocab_size + 1, width)  # the last row is for "nothing"
        self.by_order = nn.Parameter(torch.full((config.order, width), 0.5))
        self.gate = Linear(hidden, len(config.experts))
        for zeroed in (self.latest.weight, self.gate.weight, self.gate.bias):
            nn.init.zeros_(zeroed)
        if config.recency:
            self.recency = Linear(hidden, len(config.recency) + config.order)
            nn.init.zeros_(self.recency.weight)
            nn.init.zeros_(self.recency.bias)
        self.set_extra_state(torch.zeros(1, dtype=torch.int32, device="cpu"))

    # The counted text is stored with the weights, and the tables are made from it when needed.
    def get_extra_state(self) -> Tensor:
        return self.text

    def set_extra_state(self, state: Tensor) -> None:
        self.text = state
        self.tables: Tables | None = None

    def forget(self, tokens: Tokens) -> None:
        """Drop what it has counted of this text. Training on it would teach only to look it up."""
        self.set_extra_state(torch.from_numpy(without_repeats(self.text.numpy(), tokens)))

    def add(self, tokens: Tokens) -> None:
        """Count these tokens last, and only once."""
        most = self.config.max_tokens
        text = [without_repeats(self.text.numpy(), tokens[-most:]), tokens[-most:]]
        self.set_extra_state(torch.from_numpy(np.concatenate(text, dtype=np.int32)[-most:]))

    def learn(self, tokens: Tokens) -> Rehearsed:
        """Count these tokens, after any others that it has, and give their rehearsal."""
        known = self.text.numpy()
        again = len(known) == 1 or np.array_equal(known[-len(tokens) :], tokens)
        earlier = known[: -len(tokens)] if again else known  # no text may count itself
        text = np.concatenate([earlier, tokens], dtype=np.int32)[-self.config.max_tokens :]
        self.set_extra_state(torch.from_numpy(text))
        return rehearse(text, self.vocab_size, self.config).last(len(tokens), self.by_order.device)

    def read(self, history: Tensor, new: int, state: ForwardState, context: int) -> Reading:
        self.tables = self.tables or Tables(self.text.numpy(), self.vocab_size, self.config)
        blank = torch.zeros(len(history), new, dtype=torch.uint8)
        match_lengths = state.with_past(self, blank, context)
        return Reading(self.tables, history.cpu().numpy(), match_lengths.numpy(), new)

    def describe(self, counted: Reading | Rehearsed) -> Tensor:
        """An input embedding: how much each expert has seen, and what followed last time."""
        totals, latest = (t.to(self.by_order.device) for t in (counted.totals, counted.latest))
        return self.hint(totals.log1p() / 2) + (self.latest(latest) * self.by_order).sum(-2)

    def boost(self, hidden: Tensor, counted: Reading | Rehearsed) -> Tensor:
        """What each token's logit gains for being in a window, or the latest follower."""
        windows, nothing = self.config.recency, self.vocab_size
        weights = self.recency(hidden).float()
        seen = counted.seen.to(hidden.device)
        boost = recency_boost(weights[..., : len(windows)], seen, windows, self.vocab_size)
        latest = counted.latest[:, -hidden.shape[1] :].to(hidden.device, torch.long)
        gains = weights[..., len(windows) :] * (latest != nothing)
        return boost.scatter_add(2, latest.clamp(max=nothing - 1), gains.to(boost))

    def mix(
        self, log_p: Tensor, hidden: Tensor, counted: Reading | Rehearsed, targets: Tensor | None
    ) -> Tensor:
        """Add the experts to `log_p`, which covers the vocabulary or else just `targets`."""
        totals = counted.totals[:, -hidden.shape[1] :].to(hidden.device)
        own, shares = gate_shares(self.gate(hidden).float(), totals > 0)
        weights = shares / totals.clamp(min=1)
        if isinstance(counted, Rehearsed):
            p = (weights * counted.hits).sum(-1, keepdim=True)
        else:
            p = torch.from_numpy(counted.weighted_counts(weights.detach().cpu().numpy())).to(log_p)
            p = p if targets is None else p.gather(-1, targets)
        return torch.addcmul(p, own, log_p.exp()).clamp(min=1e-30).log()
