"""Checking the claims, against the report or against a partial run."""

from lmlab.core.errors import LabError
from lmlab.core.folders import SPLITS
from lmlab.core.params import Params, lookup
from lmlab.report import claims
from lmlab.report.claims import CheckedClaim
lazy from lmlab.lab.pipeline.status import current_outputs
lazy from lmlab.report.results import gather

# How many keys of a metric's path name the stage that measured it.
STAGE_KEYS = {"corpus": 1, "studies": 3}


def check(partial: bool = False) -> list[CheckedClaim]:
    """With `partial`, read the outputs under data/, for the stages that are up to date."""
    if not partial:
        return claims.check(claims.reported())
    params, current = Params(), current_outputs()
    if SPLITS not in current:
        raise LabError("no stage's results are up to date; run `lmlab repro`")
    results = dict(gather(params, None, only=current))

    def has_run(path: str) -> bool:
        keys = path.split(".")
        if keys[0] == "seeds" and keys[1:]:
            keys[0] = "models"
        return lookup(results, ".".join(keys[: STAGE_KEYS.get(keys[0], 2)])) is not None

    checked = [each for each in claims.check(results) if all(map(has_run, each.claim.paths))]
    if all(each.outcome == "not applicable" for each in checked):
        raise LabError("nothing was checked: no claim is about this text and an up-to-date stage")
    return checked
