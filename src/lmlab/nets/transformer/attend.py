"""Causal attention over given queries, keys and values, each (rows, heads, time, size)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lmlab.nets.kernels import causal_attention


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    span: int | None = None,
    age: Tensor | None = None,
    slopes: Tensor | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """The queries belong to the last positions among the keys.

    Each sees its own and earlier ones: at most `span` in all, and none older than its `age`.
    """
    queries, keys = q.shape[2], k.shape[2]
    unrestricted = age is None and slopes is None and (span is None or keys <= span)
    if unrestricted and queries in (1, keys):
        return causal_attention(q, k, v, None, dropout)

    reach = torch.arange(keys - queries, keys, device=q.device)[None]  # (1 or rows, queries)
    if age is not None:
        reach = torch.minimum(reach, age[:, -queries:])
    if span is None:
        return _masked(q, k, v, reach, slopes, dropout)
    reach = reach.clamp(max=span - 1)
    if queries <= 2 * span:
        return _masked(q, k, v, reach, slopes, dropout)

    # Cut time into blocks of `span`. Each needs only its own keys and the previous block's,
    # so the cost grows with the length and not with its square.
    rows, spare = len(q), -queries % span
    q = F.pad(q, (0, 0, 0, spare)).unflatten(2, (-1, span))
    k, v = (_with_previous(x, span, keys - queries, spare) for x in (k, v))
    q, k, v = (x.transpose(1, 2).flatten(0, 1) for x in (q, k, v))
    reach = F.pad(reach, (0, spare)).expand(rows, -1).reshape(-1, span)
    blocks = _masked(q, k, v, reach, slopes, dropout).unflatten(0, (rows, -1))
    return blocks.transpose(1, 2).flatten(2, 3)[:, :, :queries]


def _with_previous(x: Tensor, span: int, past: int, spare: int) -> Tensor:
    blocks = F.pad(x, (0, 0, span - past, spare)).unflatten(2, (-1, span))
    return torch.cat([blocks[:, :, :-1], blocks[:, :, 1:]], 3)


def _masked(
    q: Tensor, k: Tensor, v: Tensor, reach: Tensor, slopes: Tensor | None, dropout: float
) -> Tensor:
    place = torch.arange(k.shape[2], device=q.device)
    distance = place[-q.shape[2] :, None] - place  # (queries, keys)
    visible = (distance >= 0) & (distance <= reach[:, None, :, None])
    alibi = q.new_zeros(()) if slopes is None else (-slopes[:, None, None] * distance).to(q.dtype)
    return causal_attention(q, k, v, torch.where(visible, alibi, -torch.inf), dropout)
