"""A mixture of experts: each token passes through only the few that its router picks."""

import math

import torch
import torch.distributed as dist
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lmlab.core.params import Config
from lmlab.nets.cache import ForwardState, Routing
from lmlab.nets.kernels import as_multiplied, padded_groups
from lmlab.nets.limits import MAX_EXPERTS
from lmlab.nets.transformer.mlp import Mlp, MlpConfig


class MoeConfig(Config):
    experts: int = Field(default=8, ge=1, le=MAX_EXPERTS)
    top_k: PositiveInt = 2
    shared: int = Field(default=0, ge=0, le=MAX_EXPERTS)  # further experts that every token uses
    renormalise: bool = True
    balance_loss: NonNegativeFloat = 0.01
    z_loss: NonNegativeFloat = 0.001
    bias_step: NonNegativeFloat = 0.0  # DeepSeek-V3's balancing without a loss
    capacity: PositiveFloat | None = None  # in training, as a multiple of the even load

    def check(self) -> None:
        if self.top_k > self.experts:
            raise ValueError("top_k exceeds experts")
        if self.top_k == 1 and self.renormalise:
            raise ValueError("with top_k 1, renormalise makes every gate 1 and starves the router")


def balance(load: Tensor, mean_probability: Tensor) -> Tensor:
    """The balancing loss of one layer: 1 when even, and up to the number of experts."""
    return load.shape[-1] * (load * mean_probability).sum(-1)


class Router(nn.Module):
    bias: Tensor

    def __init__(self, config: MoeConfig, width: int) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.randn(config.experts, width) / math.sqrt(3 * width))
        self.register_buffer("bias", torch.zeros(config.experts))

    def forward(self, x: Tensor) -> tuple[Tensor, Routing]:
        """Gates (tokens, top_k), and the experts that they belong to."""
        config = self.config
        with torch.autocast(x.device.type, enabled=False):  # rounding would make ties
            logits = self.weight @ x.float().T  # (experts, tokens): a short last axis is slow
        p = logits.softmax(0)
        chosen = (p.detach().T + self.bias).topk(config.top_k).indices
        gates = p.T.gather(1, chosen)
        if config.renormalise:
            gates = gates / gates.sum(1, keepdim=True)
        load = torch.bincount(chosen.flatten(), minlength=config.experts) / chosen.numel()
        penalty = load.new_zeros(())
        if self.training:
            if dist.is_initialized():  # balance is a property of the whole batch
                dist.all_reduce(load)
                load /= dist.get_world_size()
            penalty = config.balance_loss * balance(load, p.mean(1))
            penalty = penalty + config.z_loss * logits.logsumexp(0).square().mean()
            self.bias += config.bias_step * (1 / config.experts - load).sign()
        return gates, Routing(chosen, load, 0.0, penalty)


class MixtureOfExperts(nn.Module):
    """Experts are as wide as the dense layer that they replace, divided among those in use."""

    def __init__(self, config: MoeConfig, mlp: MlpConfig, width: int, bias: bool) -> None:
        super().__init__()
        self.config = config
        hidden = max(round(mlp.ratio * width / (config.top_k + config.shared)), 1)
        self.router = Router(config, width)
        self.experts = nn.ModuleList(Mlp(mlp, width, hidden, bias) for _ in range(config.experts))
        self.shared = Mlp(mlp, width, hidden * config.shared, bias) if config.shared else None

    def idle_parameters(self) -> int:
        return sum(p.numel() for p in self.experts[self.config.top_k :].parameters())

    def forward(self, x: Tensor, state: ForwardState) -> Tensor:
        tokens = x.flatten(0, 1)
        gates, routing = self.router(tokens)
        groups = self.assign(routing.chosen)
        dropped = 1 - sum(map(len, groups)) / gates.numel()
        state.routings.append(routing._replace(dropped=dropped))
        y = self.apply_experts(tokens, gates, groups)
        if self.shared is not None:
            y = y + self.shared(tokens)
        return y.view_as(x)

    def assign(self, chosen: Tensor) -> list[Tensor]:
        """For each expert, the places in the flattened (tokens, top_k) choices that it serves."""
        choices = chosen.flatten()
        counts = torch.bincount(choices, minlength=len(self.experts)).tolist()
        groups = choices.argsort(stable=True).split(counts)
        # Capacity makes a token's result depend on other tokens, so it binds in training only.
        limit = None
        if self.training and self.config.capacity:
            limit = math.ceil(self.config.capacity * len(choices) / len(groups))
        return [group[:limit] for group in groups]

    def apply_experts(self, tokens: Tensor, gates: Tensor, groups: list[Tensor]) -> Tensor:
        """The sum, for each token, of its experts' outputs times their gates."""
        groups = padded_groups(groups, len(tokens), filler=gates.numel())
        places = torch.cat(groups)
        weights = F.pad(gates.flatten(), (0, 1)).index_select(0, places)  # the filler's is 0
        rows = (places // self.config.top_k).clamp(max=len(tokens) - 1)
        inputs = as_multiplied(tokens).index_select(0, rows).split([len(g) for g in groups])
        # An idle expert still runs in training, so that it has a gradient, of zero.
        pairs = zip(self.experts, inputs, strict=True)
        outputs = torch.cat([expert(z) for expert, z in pairs if len(z) or self.training])
        outputs = outputs * weights.to(outputs.dtype)[:, None]
        return outputs.new_zeros(tokens.shape).index_add_(0, rows, outputs)
