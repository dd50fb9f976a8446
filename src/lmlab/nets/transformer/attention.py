"""Attention layers: multi-head, grouped-query and latent."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from lmlab.core.params import Config, Share
from lmlab.nets.cache import ForwardState
from lmlab.nets.kernels import rms_normalise
from lmlab.nets.layers import Layer, Linear, RmsNorm, tail
from lmlab.nets.transformer.attend import attend
from lmlab.nets.transformer.positions import Rotary


class AttentionConfig(Config):
    heads: PositiveInt = 4
    kv_heads: PositiveInt | None = None  # fewer than `heads` makes it grouped-query
    latent: PositiveInt | None = None  # the size of DeepSeek-V2's cached latent
    window: PositiveInt = 64  # positions that a `sliding` layer sees
    qk_norm: bool = False
    dropout: Share = 0.0  # of the attention weights

    def rotary_size(self, width: int) -> int:
        return width // self.heads // (2 if self.latent else 1)

    def cached_per_position(self, width: int) -> int:
        if self.latent:
            return self.latent + self.rotary_size(width)
        return 2 * (self.kv_heads or self.heads) * (width // self.heads)


class Attention(Layer):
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
        self.config, self.size, self.rotary = config, width // config.heads, rotary
        self.window = config.window if sliding else None
        self.keep = min(config.window - 1, context) if sliding else context
        self.register_buffer("slopes", slopes, persistent=False)
        # The queries, then exactly what is cached: keys and values, or a latent and a rotary key.
        self.input = Linear(width, width + config.cached_per_position(width), bias)
        self.output = Linear(width, width, bias)
        if config.latent:
            self.norm = RmsNorm(config.latent)
            self.expand = Linear(config.latent, width // 2 + width, bias=False)

    def forward(self, x: Tensor, run: ForwardState, last: int) -> Tensor:
        project = self.from_latent if self.config.latent else self.from_heads
        q, k, v = project(self.input(x), run)
        dropout = self.config.dropout if self.training else 0.0
        y = attend(tail(q, last, 2), k, v, self.window, run.age, self.slopes, dropout)
        return self.output((y if last == 1 else y.transpose(1, 2)).reshape(x.shape[0], last, -1))

    def from_heads(self, x: Tensor, run: ForwardState) -> tuple[Tensor, Tensor, Tensor]:
        heads, kv_heads = self.config.heads, self.config.kv_heads or self.config.heads
        x = x.view(*x.shape[:2], -1, self.size).transpose(1, 2)  # (rows, all heads, time, size)
        if self.rotary is not None or self.config.qk_norm:
            qk, v = x.split_with_sizes([heads + kv_heads, kv_heads], 1)
            x = torch.cat([self.locate(qk, run), v], 1)
        q, kv = x.split_with_sizes([heads, 2 * kv_heads], 1)
        k, v = run.with_past(self, kv, self.keep, 2).split_with_sizes([kv_heads, kv_heads], 1)
        if kv_heads < heads:
            k, v = (z[:, :, None].expand(-1, -1, heads // kv_heads, -1, -1) for z in (k, v))
            k, v = k.flatten(1, 2), v.flatten(1, 2)
        return q, k, v

    def from_latent(self, x: Tensor, run: ForwardState) -> tuple[Tensor, Tensor, Tensor]:
        """Keys and values are expanded from one small latent.

        Rotation would not survive that, so half of each key is a rotary key shared by the heads.
        """
        heads, half = self.config.heads, self.size // 2
        q, latent, shared = x.split([heads * self.size, self.expand.in_features, half], 2)
        q_plain, q_rotary = q.unflatten(-1, (heads, -1)).transpose(1, 2).chunk(2, -1)
        latent = run.with_past((self, "latent"), self.norm(latent.float()), self.keep)
        shared = run.with_past((self, "k"), self.locate(shared[:, None], run), self.keep, 2)
        kv = self.expand(latent).unflatten(-1, (heads, -1)).transpose(1, 2)
        k_plain, v = kv.split_with_sizes([half, self.size], -1)
        q = torch.cat([self.normalise(q_plain), self.locate(q_rotary, run)], -1)
        k = torch.cat([self.normalise(k_plain), shared.expand(-1, heads, -1, -1)], -1)
        return q, k, v

    def normalise(self, x: Tensor) -> Tensor:
        return rms_normalise(x, 1e-6) if self.config.qk_norm else x

    def locate(self, x: Tensor, run: ForwardState) -> Tensor:
        x = self.normalise(x)
        return x if self.rotary is None else self.rotary(x, run.start)
