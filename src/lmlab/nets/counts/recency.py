"""Raising the logits of the tokens that the text has used lately.

For each window, a token's logit gains `weight * log(1 + its count in the window)`, and the network
sets the weight at each position. Unlike an expert, this multiplies the network's own odds, so it
favours a name that has just occurred only where a name fits.

Counts for every position and token would cost more than the head. So they are written out once a
chunk, and within a chunk only the tokens that enter or leave the window are corrected.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

LONGEST_CHUNK = 32


def recency_boost(weights: Tensor, seen: Tensor, windows: list[int], vocab_size: int) -> Tensor:
    """From `weights` (rows, time, windows) to what the logits gain (rows, time, vocabulary).

    `seen` ends with those positions' tokens, and has the longest window's worth before them.
    Where the text has not begun, it holds `vocab_size`.
    """
    time = weights.shape[1]
    size = min(time, LONGEST_CHUNK)
    spare = -time % size
    weights = F.pad(weights, (0, 0, 0, spare)).unflatten(1, (-1, size))
    seen = F.pad(seen, (0, spare), value=vocab_size)
    tokens, first = _events(seen, windows, time + spare, size, vocab_size)
    levels, steps = _log_counts(tokens, first)
    boost = weights @ levels[..., :vocab_size]  # (rows, chunks, size, vocabulary)

    places = torch.arange(size, device=seen.device)
    happened = places.repeat_interleave(2) <= places[:, None, None]  # (size, 1, events)
    steps = (steps * (tokens < vocab_size))[:, :, None] * happened
    corrections = (weights[..., None] * steps).flatten(3).to(boost.dtype)
    tokens = tokens.clamp(max=vocab_size - 1).flatten(2)[:, :, None]
    boost.scatter_add_(3, tokens.expand_as(corrections), corrections)
    return boost.flatten(1, 2)[:, :time]


def _events(
    seen: Tensor, windows: list[int], time: int, size: int, vocab_size: int
) -> tuple[Tensor, Tensor]:
    """At each position, its own token enters a window and an old one leaves.

    Gives those tokens (rows, chunks, windows, 2 * size), and the counts before the first of them.
    """
    first = torch.zeros(len(seen), len(windows), vocab_size + 1, device=seen.device)
    events = []
    for counts, window in zip(first.unbind(1), windows, strict=True):
        earlier = seen[:, -time - window : -time]
        counts.scatter_add_(1, earlier, counts.new_ones(earlier.shape))
        entering, leaving = seen[:, -time:], seen[:, -time - window : -window]
        events.append(torch.stack([entering, leaving], -1).view(len(seen), -1, 2 * size))
    return torch.stack(events, 2), first[:, None]


def _log_counts(tokens: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    """Those of all tokens before each chunk, and the step that each event makes in its token's."""
    signs = first.new_ones(tokens.shape)
    signs[..., 1::2] = -1
    changes = first.new_zeros(*tokens.shape[:3], first.shape[3]).scatter_add_(3, tokens, signs)
    counts = first + changes.cumsum(1) - changes
    same_and_earlier = (tokens[..., None] == tokens[..., None, :]).tril(-1)
    before = counts.gather(3, tokens) + (same_and_earlier * signs[..., None, :]).sum(-1)
    return counts.log1p(), (before + signs).log1p() - before.log1p()
