"""Checking the claims, against the report or against a partial run."""

import re

from lmlab.core.errors import LabError
from lmlab.core.folders import SPLITS
from lmlab.core.params import Json, Params, lookup
from lmlab.report import claims
from lmlab.report.claims import CheckedClaim
lazy from lmlab.lab.pipeline.status import current_outputs
lazy from lmlab.report.results import gather


def _planned(params: Params) -> list[str]:
    """The paths in the results that each have a stage, or wait for several."""
    blocks = ["comparisons", *(f"studies.{kind}" for kind in params.names("studies"))]
    entries = [f"{block}.{name}" for block in blocks for name in params.names(block)]
    return [*entries, *(f"models.{name}" for name in params.models())]


def check(partial: bool = False) -> list[CheckedClaim]:
    """With `partial`, read the outputs under data/, for the stages that are up to date."""
    if not partial:
        return claims.check(claims.reported())
    params, current = Params(), current_outputs()
    if SPLITS not in current:
        raise LabError("no stage's results are up to date; run `lmlab repro`")
    results: Json = dict(gather(params, None, only=current))

    waiting = [f"{path}." for path in _planned(params) if lookup(results, path) is None]
    waiting = [path for path in waiting if path.split(".")[1] not in results["failures"]]

    def is_waiting(path: str) -> bool:
        return re.sub(r"^(seeds|failures)\.", "models.", f"{path}.").startswith(tuple(waiting))

    checked = [each for each in claims.check(results) if not any(map(is_waiting, each.claim.paths))]
    if all(each.outcome == "not applicable" for each in checked):
        raise LabError("nothing was checked: no claim is about this text and an up-to-date stage")
    return checked
