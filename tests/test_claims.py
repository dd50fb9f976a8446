import json
import math
from pathlib import Path

import pytest

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.core.files import write_json


def outcome(claim, bpc=2.0):
    results = {"corpus": {"sha256": "aaa"}, "models": {"m": {"bpc": 2.0, "row": [1.0, "x"]}}}
    write_json(Path("reports/results.json"), results | {"one": 1, "three": 3})
    write_json(Path("reports/metrics.json"), {"m": {"bpc": bpc}} if bpc else {})
    claims = {
        "corpora": {"this": "aaa", "other": "bbb"},
        "claims": [{"name": "n", "source": "s"} | claim],
    }
    Path("claims.yaml").write_text(json.dumps(claims))
    return api.check()[0].outcome


FORMS = [
    {"metric": "models.m.bpc", "value": 2.05, "tolerance": 0.1},
    {"metric": "models.m.bpc", "min": 1.5, "max": 2.5, "corpus": "this"},
    {"ascending": ["one", "models.m.bpc", "three"]},
]


@pytest.mark.parametrize("claim", FORMS)
def test_each_form_holds_and_fails(claim):
    assert outcome(claim) == "holds"
    for bpc in (1.0, 3.0, math.nan, math.inf, None, "2.0"):
        assert outcome(claim, bpc) == "fails"


def test_lists():
    assert outcome({"metric": "models.m.row", "value": [1, "x"]}) == "holds"
    assert outcome({"metric": "models.m.row", "value": [1]}) == "fails"
    assert outcome({"metric": "models.m.row.0", "max": 1}) == "holds"


def test_a_claim_about_another_corpus_does_not_apply():
    assert outcome({"metric": "nothing", "max": 0, "corpus": "other"}) == "not applicable"


@pytest.mark.parametrize(
    "claim",
    [{"metric": "one"}, {"metric": "one", "value": 1, "max": 1}, FORMS[0] | {"corpus": "typo"}],
)
def test_a_claim_that_could_not_fail_is_refused(claim):
    with pytest.raises(LabError, match=r"claims\.yaml"):
        outcome(claim)
