"""Copying from earlier in the window, as PAQ's match model and pointer networks do.

For each suffix length, the tokens that followed its latest earlier occurrences are candidates.
The network learns which of them exist, and shares probability between them and its softmax.
"""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from lmlab.core.params import Config
from lmlab.nets.layers import Linear, delay, gate_shares, suffix_hashes
from lmlab.nets.limits import Count, CountOrZero


class CopyConfig(Config):
    lengths: list[Count] = Field([1, 2, 3], min_length=1, max_length=64)  # of suffixes, in tokens
    matches: Count = 2  # how many occurrences of each
    key_size: CountOrZero = 0  # above 0, the gate also sees which token each candidate is


class Candidates(NamedTuple):
    token: Tensor  # (rows, time, candidates)
    found: Tensor
    distance: Tensor


def find_candidates(history: Tensor, new: int, config: CopyConfig) -> Candidates:
    """The candidates at the last `new` positions: longest suffix first, then latest first."""
    rows, time = history.shape
    hashes = suffix_hashes(history, max(config.lengths))
    keys = torch.stack([hashes[n - 1] for n in sorted(config.lengths, reverse=True)], 1)
    # A stable sort puts each suffix right after its earlier occurrences.
    keys, place = keys.flatten(0, 1).sort(stable=True)  # (rows * lengths, time)
    back = range(1, config.matches + 1)
    # Where the follower of each earlier occurrence stands: (rows * lengths, time, matches).
    follower = torch.stack([(delay(keys, n) == keys) * delay(place + 1, n) for n in back], -1)
    in_time_order = place.argsort()[:, -new:, None].expand(-1, -1, config.matches)
    source = follower.gather(1, in_time_order).unflatten(0, (rows, -1))
    source = source.transpose(1, 2).flatten(2)  # (rows, new, lengths * matches)
    token = history.gather(1, source.flatten(1)).view_as(source)  # source 0 means no match
    here = torch.arange(time - new, time, device=history.device)[:, None]
    return Candidates(token, source > 0, here + 1 - source)


class Copying(nn.Module):
    def __init__(self, config: CopyConfig, vocab_size: int, width: int, hidden: int) -> None:
        super().__init__()
        count = len(config.lengths) * config.matches
        self.hint = Linear(3 * count, width, bias=False)
        self.gate = Linear(hidden, count)
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.query = Linear(hidden, config.key_size, bias=False) if config.key_size else None
        if config.key_size:
            self.key = nn.Embedding(vocab_size, config.key_size)
            nn.init.zeros_(self.key.weight)

    def describe(self, candidates: Candidates) -> Tensor:
        """An input embedding: which candidates exist, how far back, and which agree."""
        token, found, distance = candidates
        first = token.gather(-1, found.byte().argmax(-1, keepdim=True))
        features = [found, found * (distance + 1).log() / 4, found & (token == first)]
        return self.hint(torch.cat(features, -1))

    def mix(
        self, log_p: Tensor, hidden: Tensor, candidates: Candidates, targets: Tensor | None
    ) -> Tensor:
        """Add the candidates to `log_p`, which covers the vocabulary or else just `targets`."""
        token, found, _ = (part[:, -hidden.shape[1] :] for part in candidates)
        score = self.gate(hidden).float() - 3  # so that training starts near the plain softmax
        if self.query is not None:
            score = score + (self.key(token) * self.query(hidden)[:, :, None]).sum(-1)
        own_share, copied = gate_shares(score, found)
        own = own_share * log_p.exp()
        if targets is None:
            p = own.scatter_add_(-1, token, copied)
        else:
            p = own + (copied * (token == targets)).sum(-1, keepdim=True)
        return p.clamp(min=1e-30).log()
