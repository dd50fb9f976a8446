"""How often each token has occurred among the last few: within each of some *lookbacks*.

Counts for every position and token would cost more than the head. So they are written out once a
chunk, and within a chunk only the tokens that enter or leave the lookback are corrected.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_CHUNK = 32


def recent_counts(
    weights: Tensor,
    seen: Tensor,
    lookbacks: list[int],
    vocab_size: int,
    transform: Callable[[Tensor], Tensor] = torch.positive,
) -> Tensor:
    """The sum (rows, time, vocabulary) of `weights * transform(counts)` over the lookbacks.

    `weights` is (rows, time, lookbacks). `seen` ends with those positions' tokens, and has the
    longest lookback's worth before them. Where the text has not begun, it holds `vocab_size`.
    """
    time = weights.shape[1]
    size = min(time, MAX_CHUNK)
    spare = -time % size
    weights = F.pad(weights, (0, 0, 0, spare)).unflatten(1, (-1, size))
    seen = F.pad(seen, (0, spare), value=vocab_size)
    tokens, first = _events(seen, lookbacks, time + spare, size, vocab_size)
    counts, before, after = _running_counts(tokens, first)
    sums = weights @ transform(counts[..., :vocab_size])  # (rows, chunks, size, vocabulary)

    places = torch.arange(size, device=seen.device)
    happened = places.repeat_interleave(2) <= places[:, None, None]  # (size, 1, events)
    steps = (transform(after) - transform(before)) * (tokens < vocab_size)
    steps = steps[:, :, None] * happened
    corrections = (weights[..., None] * steps).flatten(3).to(sums.dtype)
    tokens = tokens.clamp(max=vocab_size - 1).flatten(2)[:, :, None]
    sums.scatter_add_(3, tokens.expand_as(corrections), corrections)
    return sums.flatten(1, 2)[:, :time]


def _events(
    seen: Tensor, lookbacks: list[int], time: int, size: int, vocab_size: int
) -> tuple[Tensor, Tensor]:
    """At each position, its own token enters a lookback and an old one leaves.

    Gives those tokens (rows, chunks, lookbacks, 2 * size), and the counts before the first of them.
    """
    first = torch.zeros(len(seen), len(lookbacks), vocab_size + 1, device=seen.device)
    events = []
    for counts, lookback in zip(first.unbind(1), lookbacks, strict=True):
        earlier = seen[:, -time - lookback : -time]
        counts.scatter_add_(1, earlier, counts.new_ones(earlier.shape))
        entering, leaving = seen[:, -time:], seen[:, -time - lookback : -lookback]
        events.append(torch.stack([entering, leaving], -1).view(len(seen), -1, 2 * size))
    return torch.stack(events, 2), first[:, None]


def _running_counts(tokens: Tensor, first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Those of all tokens before each chunk, and that of each event's token before and after it."""
    signs = first.new_ones(tokens.shape)
    signs[..., 1::2] = -1
    changes = first.new_zeros(*tokens.shape[:3], first.shape[3]).scatter_add_(3, tokens, signs)
    counts = first + changes.cumsum(1) - changes
    same_and_earlier = (tokens[..., None] == tokens[..., None, :]).tril(-1)
    before = counts.gather(3, tokens) + (same_and_earlier * signs[..., None, :]).sum(-1)
    return counts, before, before + signs
