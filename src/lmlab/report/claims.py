"""Holding results against claims.yaml."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat

from lmlab.core.errors import LabError
from lmlab.core.files import read_json
from lmlab.core.folders import METRICS, RESULTS
from lmlab.core.params import Config, Json, lookup, merge, parse, read_yaml
from lmlab.scoring.metrics import headline

CLAIMS = Path("claims.yaml")
Outcome = Literal["holds", "fails", "not applicable"]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _show(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_show, value))
    if isinstance(value, float):
        return f"{value:.4f}".rstrip("0").rstrip(".")
    return "missing" if value is None else str(value).replace(" ", "␣")


class Claim(Config):
    """A value with a tolerance, bounds, or an ordering. Metrics are paths into the results."""

    name: str
    source: str
    corpus: str | None = None  # the only one that it is about
    metric: str | None = None
    value: Any = None  # a number, a string or a list of them
    tolerance: NonNegativeFloat = 0.0
    min: float | None = None
    max: float | None = None
    ascending: list[str] | None = Field(None, min_length=2)

    def check(self) -> None:
        forms = [self.value is not None, (self.min, self.max) != (None, None), bool(self.ascending)]
        if sum(forms) != 1 or bool(self.metric) == bool(self.ascending):
            raise ValueError("give metric with value, or metric with min or max, or ascending")

    @property
    def paths(self) -> list[str]:
        return self.ascending or [self.metric or ""]

    @property
    def expected(self) -> str:
        if self.ascending:
            return "ascending"
        if self.value is not None:
            return _show(self.value) + (f" ± {_show(self.tolerance)}" if self.tolerance else "")
        bounds = (("≥", self.min), ("≤", self.max))
        return ", ".join(f"{sign} {_show(bound)}" for sign, bound in bounds if bound is not None)

    def holds(self, found: list[Any]) -> bool:
        if self.value is not None:
            return self._matches(found[0], self.value)
        if not all(map(_is_number, found)):
            return False
        low, high = (found[0] if bound is None else bound for bound in (self.min, self.max))
        return low <= found[0] <= high and all(a < b for a, b in pairwise(found))

    def _matches(self, found: Any, value: Any) -> bool:
        if isinstance(value, list):
            alike = isinstance(found, list) and len(found) == len(value)
            return alike and all(map(self._matches, found, value, strict=True))
        if _is_number(value):
            return _is_number(found) and abs(found - value) <= self.tolerance
        return found == value


class Claims(Config):
    corpora: dict[str, str] = {}  # the SHA-256 of each
    claims: list[Claim]

    def check(self) -> None:
        for claim in self.claims:
            if claim.corpus and claim.corpus not in self.corpora:
                raise ValueError(f"{claim.name!r} names {claim.corpus}, which corpora lacks")


@dataclass(frozen=True)
class CheckedClaim:
    claim: Claim
    found: str
    outcome: Outcome


def reported() -> Json:
    """The committed results. For the headline figures, metrics.json is the authority."""
    if not RESULTS.exists() or not METRICS.exists():
        raise LabError(f"there is no {RESULTS} or no {METRICS} here; run `lmlab repro` in a lab")
    results, metrics = (parse(Json, read_json(path), str(path)) for path in (RESULTS, METRICS))
    for key in ("corpus", "models"):
        parse(Json, results.get(key), f"{key} in {RESULTS}")
    cleared = {name: dict.fromkeys(headline(model)) for name, model in results["models"].items()}
    return merge(results, {"models": merge(cleared, metrics)})


def check(results: Json) -> list[CheckedClaim]:
    file = parse(Claims, read_yaml(CLAIMS), CLAIMS.name)
    checked = []
    for claim in file.claims:
        found = [lookup(results, path) for path in claim.paths]
        outcome: Outcome = "holds" if claim.holds(found) else "fails"
        if claim.corpus and file.corpora[claim.corpus] != results["corpus"]["sha256"]:
            outcome = "not applicable"
        checked.append(CheckedClaim(claim, _show(found), outcome))
    return checked
