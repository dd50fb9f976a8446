"""Router collapse in the smallest setting that shows it.

Eight clusters each have their own linear map, and eight linear experts could learn one each.
All runs train side by side, as the first axis of every tensor.
"""

from typing import TypedDict

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from lmlab.core.params import Config
from lmlab.core.study import StudyEntry
from lmlab.nets.transformer.moe import balance

SUBJECTS = None
POINTS, SIZE, EXPERTS, BATCH, RATE = 8192, 16, 8, 256, 3e-3
STARVED, SOLVED = 0.01, 0.01  # a load, and a squared error, below these


class Settings(Config):
    weights: list[NonNegativeFloat] = Field(min_length=1)  # of the balancing loss
    seeds: PositiveInt = 9
    steps: PositiveInt = 3000


class Row(TypedDict):
    weight: float
    errors: list[float]  # of each seed
    mean_error: float
    mean_balance: float
    starved: int  # seeds
    solved: int


class Result(TypedDict):
    weights: list[Row]
    starved_below: float
    solved_below: float


def _problem(seed: int) -> tuple[Tensor, ...]:
    """Inputs with a 1 for the bias, targets, and a new router and experts."""
    torch.manual_seed(seed)
    centres, maps = 3 * torch.randn(EXPERTS, SIZE), torch.randn(EXPERTS, SIZE, SIZE) / 4
    cluster = torch.randint(EXPERTS, (POINTS,))
    x = centres[cluster] + torch.randn(POINTS, SIZE)
    y = (x[:, None] @ maps[cluster])[:, 0]
    shapes = (EXPERTS, SIZE + 1), (EXPERTS * SIZE, SIZE + 1)
    layers = (torch.empty(shape).uniform_(-1, 1) / SIZE**0.5 for shape in shapes)  # as nn.Linear
    return F.pad(x, (0, 1), value=1.0), y, *layers


def _losses(x: Tensor, y: Tensor, router: Tensor, experts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each run: the squared error, the balancing loss and the experts' loads."""
    p = (router @ x.mT).softmax(1)  # (runs, experts, points)
    gate, chosen = p.max(1, keepdim=True)
    outputs = (experts @ x.mT).unflatten(1, (EXPERTS, SIZE))
    output = gate * outputs.gather(1, chosen[:, None].expand(-1, 1, SIZE, -1))[:, 0]
    load = F.one_hot(chosen[:, 0], EXPERTS).float().mean(1)
    return (output - y.mT).square().mean((1, 2)), balance(load, p.mean(2)), load


def measure(entry: StudyEntry, settings: Settings) -> Result:
    problems = [_problem(seed) for seed in range(settings.seeds)] * len(settings.weights)
    x, y, router, experts = map(torch.stack, zip(*problems, strict=True))
    weight = torch.tensor(settings.weights).repeat_interleave(settings.seeds)
    optimizer = torch.optim.Adam([router.requires_grad_(), experts.requires_grad_()], RATE)
    for _ in range(settings.steps):
        batch = torch.randint(POINTS, (BATCH,))
        error, imbalance, _ = _losses(x[:, batch], y[:, batch], router, experts)
        (error + weight * imbalance).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    with torch.no_grad():
        finals = [t.split(settings.seeds) for t in _losses(x, y, router, experts)]
    rows: list[Row] = [
        {
            "weight": each,
            "errors": error.tolist(),
            "mean_error": error.mean().item(),
            "mean_balance": imbalance.mean().item(),
            "starved": int((load.amin(1) < STARVED).sum()),
            "solved": int((error < SOLVED).sum()),
        }
        for each, error, imbalance, load in zip(settings.weights, *finals, strict=True)
    ]
    return {"weights": rows, "starved_below": STARVED, "solved_below": SOLVED}
