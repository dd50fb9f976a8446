"""Attention layers: multi-head, grouped-query and latent.

Queries, keys and values are each (rows, heads, time, size).
"""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from lmlab.core.params import Config, Share
from lmlab.nets.cache import ForwardState
from lmlab.nets.kernels import causal_attention, rms_normalise
from lmlab.nets.layers import Linear, RmsNorm
from lmlab.nets.limits import Width
from lmlab.nets.transformer.positions import Rotary

QK_NORM_EPS = 1e-6


class AttentionConfig(Config):
    heads: PositiveInt = 4
    kv_heads: PositiveInt | None = None  # fewer than `heads` makes it grouped-query
    latent: Width | None = None  # the size of DeepSeek-V2's cached latent
    window: PositiveInt = 64  # positions that a `sliding` layer sees
    qk_norm: Literal[False, True, "halves"] = False  # latent models of format 1 have "halves"
    dropout: Share = 0.0  # of the attention weights

    def rotary_size(self, width: int) -> int:
        return width // self.heads // (2 if self.latent else 1)

    def cached_per_position(self, width: int) -> int:
        if self.latent:
            return self.latent + self.rotary_size(width)
        return 2 * (self.kv_heads or self.heads) * (width // self.heads)


class Attention(nn.Module):
    """Multi-head attention, in which a group of heads may share its keys and values."""

    slopes: Tensor | None

    def __init__(
        self,
        config: AttentionConfig,
        width: int,
        bias: bool,
        context: int,
        sliding: bool,
        rotary: Rotary | None,
        slopes: Tensor | None,
    ) -> None:
        super().__init__()
        self.config, self.rotary, self.context = config, rotary, context
        self.head_size = width // config.heads
        self.span: int | None = None
        self.keep = context  # positions to cache
        if sliding:
            self.slide(config.window)
        self.register_buffer("slopes", slopes, persistent=False)
        # The queries, then exactly what is cached: keys and values, or a latent and a rotary key.
        self.input = Linear(width, width + config.cached_per_position(width), bias)
        self.output = Linear(width, width, bias)

    def slide(self, span: int) -> None:
        """From now on, see no more than this many positions."""
        self.span = min(span, self.span or span)
        self.keep = min(self.span - 1, self.context)

    def forward(self, x: Tensor, state: ForwardState) -> Tensor:
        q, k, v = self.project(x, state)  # each (rows, heads, positions, head size)
        dropout = self.config.dropout if self.training else 0.0
        y = attend(q, k, v, self.span, state.age, self.slopes, dropout)
        return self.output(state.pack(y.transpose(1, 2).flatten(2)))

    def project(self, x: Tensor, state: ForwardState) -> tuple[Tensor, Tensor, Tensor]:
        """The new positions' queries, and the keys and values of all positions in reach."""
        heads = self.config.heads
        kv_heads = self.config.kv_heads or heads
        qkv = state.unpack(self.input(x)).unflatten(-1, (-1, self.head_size)).transpose(1, 2)
        qk, v = qkv.split_with_sizes([heads + kv_heads, kv_heads], 1)
        qk = self.rotate(self.normalise(qk), state.start)
        q, k = qk.split_with_sizes([heads, kv_heads], 1)
        k = state.with_past((self, "k"), k, self.keep, dim=2)
        v = state.with_past((self, "v"), v, self.keep, dim=2)
        if kv_heads < heads:
            k = k.repeat_interleave(heads // kv_heads, dim=1)
            v = v.repeat_interleave(heads // kv_heads, dim=1)
        return q, k, v

    def normalise(self, x: Tensor) -> Tensor:
        if self.config.qk_norm == "halves":
            return rms_normalise(x.unflatten(-1, (2, -1)), QK_NORM_EPS).flatten(-2)
        return rms_normalise(x, QK_NORM_EPS) if self.config.qk_norm else x

    def rotate(self, x: Tensor, start: int) -> Tensor:
        return x if self.rotary is None else self.rotary(x, start)


class LatentAttention(Attention):
    """Keys and values are expanded from one small latent, as in DeepSeek-V2.

    Rotation would not survive that, so half of each key is a rotary key shared by the heads.
    """

    def __init__(self, config: AttentionConfig, width: int, *others: Any) -> None:
        super().__init__(config, width, *others)
        assert config.latent
        self.norm = RmsNorm(config.latent)
        self.expand = Linear(config.latent, width // 2 + width, bias=False)

    def project(self, x: Tensor, state: ForwardState) -> tuple[Tensor, Tensor, Tensor]:
        heads, half = self.config.heads, self.head_size // 2
        sizes = [x.shape[2], self.expand.in_features, half]
        q, latent, shared = state.unpack(self.input(x)).split(sizes, 2)
        latent = state.with_past((self, "latent"), self.norm(latent.float()), self.keep)
        shared = state.with_past((self, "shared"), shared, self.keep)

        q = q.unflatten(-1, (heads, -1)).transpose(1, 2)
        kv = self.expand(latent).unflatten(-1, (heads, -1)).transpose(1, 2)
        own, v = kv.split([half, self.head_size], -1)
        k = torch.cat([own, shared[:, None].expand_as(own)], -1)
        first_key = state.start + q.shape[2] - k.shape[2]
        q = self.rotate(self.normalise(q), state.start)
        k = self.rotate(self.normalise(k), first_key)
        return q, k, v

    def rotate(self, x: Tensor, start: int) -> Tensor:
        plain, rotary = x.chunk(2, -1)
        return torch.cat([plain, super().rotate(rotary, start)], -1)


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
