"""The one transformer. Every variant is a value in its config."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from lmlab.core.params import Share
from lmlab.nets.cache import ForwardState
from lmlab.nets.layers import NORM_EPS, RmsNorm
from lmlab.nets.limits import CountOrZero, Layers
from lmlab.nets.network import ArchitectureConfig
from lmlab.nets.transformer.attention import Attention, AttentionConfig, LatentAttention
from lmlab.nets.transformer.mlp import Mlp, MlpConfig
from lmlab.nets.transformer.moe import MixtureOfExperts, MoeConfig
from lmlab.nets.transformer.positions import Rotary, alibi_slopes, sinusoids
from lmlab.nets.transformer.recurrence import Recurrence, ShortConvolution

Mixer = Literal["full", "sliding", "recurrent", "none"]


class TransformerConfig(ArchitectureConfig):
    family: Literal["transformer"]
    layers: Layers
    mixers: list[Mixer] = Field(["full"], min_length=1)  # repeated to cover the layers
    positions: Literal["learned", "sinusoidal", "rope", "alibi", "none"] = "learned"
    rope_base: float = Field(10_000.0, gt=1)
    norm: Literal["layer", "rms"] = "layer"
    norm_eps: float = Field(NORM_EPS, gt=0)
    bias: bool = True
    dropout: Share = 0.0  # of what each sublayer adds
    conv: CountOrZero = 0  # positions blended before each sublayer
    embedding_skip: bool = False  # add a learned share of the embeddings before each sublayer
    attention: AttentionConfig = AttentionConfig()
    mlp: MlpConfig = MlpConfig()
    moe: MoeConfig | None = None

    @property
    def layer_mixers(self) -> list[Mixer]:
        return [self.mixers[layer % len(self.mixers)] for layer in range(self.layers)]

    def body(self) -> nn.Module:
        return Transformer(self)

    def rough_parameters(self) -> float:
        experts = self.moe.experts / self.moe.top_k if self.moe else 1
        layer = (4 + 2 * self.mlp.ratio * experts) * self.width**2
        return self.layers * layer + self.context * self.width

    def suits_any_length(self) -> bool:
        local = self.positions in ("rope", "none") and "full" not in self.layer_mixers
        return local or self.positions == "alibi"

    def attention_flops(self, length: int) -> int:
        span = {"full": length, "sliding": min(self.attention.window, length)}
        return sum(12 * self.width * span.get(mixer, 0) for mixer in self.layer_mixers)

    @property
    def receptive_field(self) -> int:
        return self.layers * self.conv if {*self.layer_mixers} == {"none"} else self.context

    def cache_numbers(self) -> int:
        each = self.attention.cached_per_position(self.width)
        near = min(self.attention.window - 1, self.context)
        held = {"full": self.context * each, "sliding": near * each, "recurrent": self.width}
        sublayers = sum(1 + (mixer != "none") for mixer in self.layer_mixers)
        convolutions = sublayers * max(self.conv - 1, 0) * self.width
        return convolutions + sum(held.get(mixer, 0) for mixer in self.layer_mixers)

    def check(self) -> None:
        super().check()
        if not {"full", "sliding"} & {*self.layer_mixers}:
            return
        attention = self.attention
        parts = (2 if self.positions == "rope" else 1) * (2 if attention.latent else 1)
        if self.width % (parts * attention.heads):
            raise ValueError(f"width must be a multiple of {parts} x attention.heads")
        if attention.kv_heads and (attention.latent or attention.heads % attention.kv_heads):
            raise ValueError("attention.kv_heads must divide heads, and excludes latent")


def _norm(config: TransformerConfig) -> nn.Module:
    if config.norm == "layer":
        return nn.LayerNorm(config.width, config.norm_eps, bias=config.bias)
    return RmsNorm(config.width, config.norm_eps)


class Sublayer(nn.Module):
    """`x + layer(conv(norm(x)))`."""

    def __init__(self, config: TransformerConfig, layer: nn.Module) -> None:
        super().__init__()
        self.norm, self.layer, self.dropout = _norm(config), layer, config.dropout
        self.conv = ShortConvolution(config.width, config.conv) if config.conv else None

    def forward(self, x: Tensor, state: ForwardState) -> Tensor:
        y = self.norm(x)
        if self.conv is not None:
            y = state.pack(self.conv(state.unpack(y), state))
        y = self.layer(y, state)
        return x + F.dropout(y, self.dropout, self.training)


class Transformer(nn.Module):
    places: Tensor

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config, width, self.rotary = config, config.width, None
        if config.positions == "learned":
            self.learned = nn.Embedding(config.context, width)
            nn.init.normal_(self.learned.weight, std=config.embedding_std)
        elif config.positions == "sinusoidal":
            table = sinusoids(config.context, width) * config.embedding_std
            self.register_buffer("places", table, persistent=False)
        elif config.positions == "rope":
            size = config.attention.rotary_size(width)
            self.rotary = Rotary(config.context, size, config.rope_base)
        layers: list[nn.Module] = []
        for mixer in config.layer_mixers:
            layers += [] if mixer == "none" else [self._mixer(mixer)]
            layers.append(self._feed_forward())
        self.sublayers = nn.ModuleList(Sublayer(config, layer) for layer in layers)
        self.skips = nn.Parameter(torch.zeros(len(layers))) if config.embedding_skip else None
        self.norm = _norm(config)
        self._initialise()

    def _mixer(self, kind: Mixer) -> nn.Module:
        c = self.config
        if kind == "recurrent":
            return Recurrence(c.width, c.bias)
        slopes = alibi_slopes(c.attention.heads) if c.positions == "alibi" else None
        sliding = kind == "sliding"
        layer = LatentAttention if c.attention.latent else Attention
        return layer(c.attention, c.width, c.bias, c.context, sliding, self.rotary, slopes)

    def _feed_forward(self) -> nn.Module:
        c = self.config
        if c.moe:
            return MixtureOfExperts(c.moe, c.mlp, c.width, c.bias)
        return Mlp(c.mlp, c.width, max(round(c.mlp.ratio * c.width), 1), c.bias)

    def _initialise(self) -> None:
        for name, module in self.named_modules():
            if not isinstance(module, nn.Linear) or self.config.init == "torch":
                continue
            joins_residual = name.endswith("output")
            if self.config.init == "gpt2":
                depth = len(self.sublayers) if joins_residual else 1
                nn.init.normal_(module.weight, std=0.02 / math.sqrt(depth))
            elif joins_residual:
                nn.init.zeros_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor, state: ForwardState, last: int) -> Tensor:
        """From embeddings (rows, time, width) to the hidden states of the `last` positions."""
        config = self.config
        if config.positions in ("learned", "sinusoidal"):
            table = self.learned.weight if config.positions == "learned" else self.places
            x = x + table[state.start : state.start + x.shape[1]]
        x = embeddings = state.pack(x)
        for index, sublayer in enumerate(self.sublayers):
            if self.skips is not None:
                x = torch.addcmul(x, self.skips[index], embeddings)
            if sublayer is self.sublayers[-1]:  # it looks no further back than its convolution
                x = x[:, -(last + config.conv) :]
            x = sublayer(x, state)
        return self.norm(x[:, -last:])
