"""AdamW and Muon.

They are not `torch.optim.Optimizer`s, whose first use spends a second importing the compiler.
"""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.optim.adamw import adamw

from lmlab.core.params import Config, Share
from lmlab.nets.network import Network


class OptimizerConfig(Config):
    kind: Literal["adamw", "muon"] = "adamw"  # for the body's matrices; the rest is always AdamW
    rate: PositiveFloat = 1e-3
    matrix_rate: PositiveFloat | None = None  # for the body's matrices, if not `rate`
    head_rate: PositiveFloat | None = None  # for layers that read the last hidden state
    betas: list[Share] = Field(default=[0.9, 0.999], min_length=2, max_length=2)
    momentum: Share = 0.9  # Muon's
    weight_decay: NonNegativeFloat = 0.0


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]


class AdamW:
    def __init__(self, parameters: list[Tensor], rate: float, decay: float, betas: list[float]):
        self.parameters, self.rate, self.decay, self.betas = parameters, rate, decay, betas
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]
        self.steps = [p.new_zeros(()) for p in parameters]
        self.state = self.means + self.squares + self.steps

    def step(self, scale: Tensor, beta1: float | None) -> None:
        adamw(
            self.parameters,
            _gradients(self.parameters),
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=beta1 or self.betas[0],
            beta2=self.betas[1],
            lr=self.rate * scale,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )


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


class Muon:
    """Nesterov momentum, orthogonalised, for matrices of one shape at once."""

    def __init__(
        self, matrices: list[Tensor], rate: float, decay: float, momentum: float, dtype: torch.dtype
    ) -> None:
        self.matrices, self.rate, self.decay = matrices, rate, decay
        self.momentum, self.dtype = momentum, dtype
        self.state = [matrices[0].new_zeros(len(matrices), *matrices[0].shape)]

    def step(self, scale: Tensor, beta1: float | None) -> None:
        gradient = torch.stack(_gradients(self.matrices))
        velocity = self.state[0].lerp_(gradient, 1 - self.momentum)
        update = orthogonalise(gradient.lerp_(velocity, self.momentum).to(self.dtype))
        rate, (_, rows, columns) = self.rate * scale, update.shape
        update = gradient.copy_(update).mul_(rate * max(1, rows / columns) ** 0.5)
        if self.decay:
            torch._foreach_mul_(self.matrices, 1 - rate * self.decay)
        torch._foreach_sub_(self.matrices, update.unbind())


def build_optimizers(
    net: Network, config: OptimizerConfig, dtype: torch.dtype
) -> list[AdamW | Muon]:
    # A mixture of softmaxes has hidden layers of its own. At the head's rate their tanh saturates.
    hidden = [m for m in (*net.body.modules(), *net.head.modules()) if m is not net.head.output]
    layers = (m for m in hidden if isinstance(m, nn.Linear | nn.LSTM))
    matrices: list[Tensor] = [p for m in layers for p in m.parameters() if p.dim() == 2]
    readers = (
        "head.output.",
        "copying.gate.weight",
        "copying.query.",
        "counts.gate.",
        "counts.hint.",
        "counts.recency.",
    )
    head: list[Tensor] = [p for name, p in net.named_parameters() if name.startswith(readers)]
    taken = {*matrices, *head}
    rest: list[Tensor] = [p for p in net.parameters() if p not in taken]

    rate, decay = config.matrix_rate or config.rate, config.weight_decay
    optimizers: list[AdamW | Muon] = [
        AdamW(rest, config.rate, decay, config.betas),
        AdamW(head, config.head_rate or config.rate, decay, config.betas),
    ]
    if config.kind == "adamw":
        return [*optimizers, AdamW(matrices, rate, decay, config.betas)]
    for shape in dict.fromkeys(p.shape for p in matrices):
        alike = [p for p in matrices if p.shape == shape]
        optimizers.append(Muon(alike, rate, decay, config.momentum, dtype))
    return optimizers
