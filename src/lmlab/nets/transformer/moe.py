"""A mixture of experts: each token passes through only the few that its router picks."""

import math
from typing import Self

import torch
import torch.distributed as dist
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from lmlab.core.params import Config
from lmlab.nets.cache import ForwardState, Routing
from lmlab.nets.layers import as_multiplied, tail
from lmlab.nets.transformer.mlp import Mlp, MlpConfig


class MoeConfig(Config):
    experts: PositiveInt = 8
    top_k: PositiveInt = 2
    shared: NonNegativeInt = 0  # further experts that every token uses
    renormalise: bool = True
    balance_loss: NonNegativeFloat = 0.01
    z_loss: NonNegativeFloat = 0.001
    bias_step: NonNegativeFloat = 0.0  # DeepSeek-V3's balancing without a loss
    capacity: PositiveFloat | None = None  # in training, as a multiple of the even load

    @model_validator(mode="after")
    def _can_route(self) -> Self:
        if self.top_k > self.experts:
            raise ValueError("top_k exceeds experts")
        if self.top_k == 1 and self.renormalise:
            raise ValueError("with top_k 1, renormalise makes every gate 1 and starves the router")
        return self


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

    def forward(self, x: Tensor, run: ForwardState, last: int) -> Tensor:
        flat, top_k = tail(x, last).flatten(0, 1), self.config.top_k
        gates, routing = self.router(flat)
        order = routing.chosen.flatten().argsort(stable=True)  # assignments, grouped by expert
        counts = torch.bincount(routing.chosen.flatten(), minlength=len(self.experts)).tolist()
        # Capacity makes a token's result depend on other tokens, so it binds in training only.
        limit = len(order)
        if self.training and self.config.capacity:
            limit = math.ceil(self.config.capacity * len(order) / len(counts))
        groups = [group[:limit] for group in order.split(counts)]
        dropped = 1 - sum(map(len, groups)) / len(order)
        run.routings.append(routing._replace(dropped=dropped))

        # The CPU compiles a kernel for each new shape, so pad groups with a gateless assignment.
        step = max(16, len(flat) // 1024 * 16) if len(flat) >= 256 else 1
        groups = [F.pad(group, (0, -len(group) % step), value=len(order)) for group in groups]
        assignment = torch.cat(groups)
        token = (assignment // top_k).clamp(max=len(flat) - 1)
        inputs = as_multiplied(flat).index_select(0, token).split([len(group) for group in groups])
        # An idle expert still runs in training, so that it has a gradient, of zero.
        pairs = zip(self.experts, inputs, strict=True)
        outputs = torch.cat([expert(z) for expert, z in pairs if len(z) or self.training])
        weights = F.pad(gates.flatten(), (0, 1)).index_select(0, assignment).to(outputs.dtype)
        y = outputs.new_zeros(flat.shape).index_add_(0, token, outputs * weights[:, None])
        if self.shared is not None:
            y = y + self.shared(flat)
        return y.view(len(x), last, -1)
