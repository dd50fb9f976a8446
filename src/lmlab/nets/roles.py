"""What each parameter is for, which decides its rate, its weight decay and its optimizer."""

from fnmatch import fnmatchcase
from typing import Literal

from torch import nn

from lmlab.core.errors import LabError

Role = Literal["embedding", "head", "matrix", "vector"]
type Roles = dict[Role, list[str]]  # the parameters' names, or patterns such as `*.conv.weight`

OURS: Roles = {
    # What reads the last hidden state.
    "head": ["head.output.*", "copying.gate.weight", "copying.query.*", "counts.gate.*",
             "counts.hint.*", "counts.recency.*"],
    # Tables with a row for each token, order or expert.
    "embedding": ["copying.*", "counts.*", "*.layer.router.weight", "*.parametrizations.*.vectors"],
}  # fmt: skip


def _matching(name: str, patterns: Roles) -> Role | None:
    matches = (role for role in patterns if any(fnmatchcase(name, p) for p in patterns[role]))
    return next(matches, None)


def roles_of(net: nn.Module, chosen: Roles) -> Roles:
    """As `chosen`, or else by shape and place. A matrix may have further axes, as a kernel has."""
    parameters = dict(net.named_parameters())
    for pattern in (*patterns for patterns in chosen.values()):
        if not any(fnmatchcase(name, pattern) for name in parameters):
            raise LabError(f"train.optimizer.roles: no parameter is named {pattern}")
    tables = {*m.parameters() for m in net.modules() if isinstance(m, nn.Embedding)}
    # A user's module has its head last.
    layers = [m for m in net.modules() if isinstance(m, nn.Linear)]
    heads = [m.weight for m in layers if m.out_features == getattr(net, "vocab_size", None)][-1:]

    def by_default(name: str, parameter: nn.Parameter) -> Role:
        ours = _matching(name, OURS)
        if ours != "head" and (parameter.dim() < 2 or min(parameter.shape[:2]) == 1):
            return "vector"
        if ours or parameter in tables:
            return ours or "embedding"
        return "head" if parameter in set(heads) else "matrix"

    roles: Roles = {}
    for name, parameter in parameters.items():
        if parameter.requires_grad:
            role = _matching(name, chosen) or by_default(name, parameter)
            roles.setdefault(role, []).append(name)
    return roles
