"""AdamW and Muon, as one `torch.optim.Optimizer`.

Torch's own two make a whole run slower: their first use imports the compiler, and its Muon takes
one matrix at a time, always in bf16. docs/performance.md has the figures.
"""

from inspect import unwrap
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from lmlab.core.params import Config, Json, Share
from lmlab.nets.roles import Role, Roles


class OptimizerConfig(Config):
    kind: Literal["adamw", "muon"] = "adamw"  # for the `matrix` role; the rest is always AdamW
    rate: PositiveFloat = 1e-3
    matrix_rate: PositiveFloat | None = None  # each role's, if not `rate`
    head_rate: PositiveFloat | None = None
    vector_rate: PositiveFloat | None = None
    betas: list[Share] = Field(default=[0.9, 0.999], min_length=2, max_length=2)
    momentum: Share = 0.9  # Muon's
    weight_decay: NonNegativeFloat = 0.0
    vector_decay: NonNegativeFloat | None = None  # of gains and biases, if not `weight_decay`
    roles: dict[Role, list[str]] = {}  # patterns of the names that have each, if not by default


def orthogonalise(x: Tensor) -> Tensor:
    """Push the singular values of each matrix towards 1 by five Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):  # the quintic of Jordan et al. (2024)
        gram = x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        x = torch.baddbmm(x, factor, x, beta=3.4445)
    return x


class MuonAdamW(Optimizer):
    """Muon steps each group that has a `momentum`, and AdamW the others."""

    # Without the wrappers that hide them from the compiler, and so import it.
    add_param_group = unwrap(Optimizer.add_param_group)
    zero_grad = unwrap(Optimizer.zero_grad)
    state_dict = unwrap(Optimizer.state_dict)
    load_state_dict = unwrap(Optimizer.load_state_dict)

    def __init__(self, groups: list[Json], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"weight_decay": weight_decay, "fused": True})
        self.dtype = dtype  # of Muon's products

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if "momentum" in group:
                self._muon(group)
            else:
                self._adamw(group)

    def _adamw(self, group: Json) -> None:
        parameters = [p for p in group["params"] if p.grad is not None]
        for p in (p for p in parameters if not self.state[p]):
            moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            self.state[p] = moments | {"step": p.new_zeros(())}
        adamw(
            parameters,
            [p.grad for p in parameters],
            [self.state[p]["exp_avg"] for p in parameters],
            [self.state[p]["exp_avg_sq"] for p in parameters],
            [],
            [self.state[p]["step"] for p in parameters],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, group: Json) -> None:
        """Nesterov momentum, orthogonalised, for matrices of one shape at once."""
        matrices, rate, momentum = group["params"], group["lr"], group["momentum"]
        gradient = torch.stack([0 * p if p.grad is None else p.grad for p in matrices])
        if not (state := self.state[matrices[0]]):
            state["momentum_buffer"] = torch.zeros_like(gradient)
        velocity = state["momentum_buffer"].lerp_(gradient, 1 - momentum)
        update = orthogonalise(gradient.lerp_(velocity, momentum).flatten(2).to(self.dtype))
        _, rows, columns = update.shape
        update = gradient.copy_(update.reshape_as(gradient)).mul_(
            rate * max(1, rows / columns) ** 0.5
        )
        if group["weight_decay"]:
            torch.foreach.mul_(matrices, 1 - rate * group["weight_decay"])
        torch.foreach.sub_(matrices, update.unbind())


def build_optimizer(
    net: nn.Module, roles: Roles, config: OptimizerConfig, dtype: torch.dtype
) -> MuonAdamW:
    rates = {"head": config.head_rate, "matrix": config.matrix_rate, "vector": config.vector_rate}
    groups: dict[object, Json] = {}
    for role, names in roles.items():
        options: Json = {"lr": rates.get(role) or config.rate}
        if role == "vector" and config.vector_decay is not None:
            options["weight_decay"] = config.vector_decay
        key: object
        own: Json
        for parameter in map(net.get_parameter, names):
            if role == "matrix" and config.kind == "muon" and parameter.dim() > 1:
                key, own = parameter.shape, {"momentum": config.momentum}
            else:
                key, own = role, {"betas": config.betas}
            groups.setdefault(key, options | own | {"params": []})["params"].append(parameter)
    return MuonAdamW(list(groups.values()), config.weight_decay, dtype)
