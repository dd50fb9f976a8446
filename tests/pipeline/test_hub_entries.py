"""A pretrained model in a lab. Hugging Face's cache, offline, stands in for the hub."""

import labs
import pytest
from checkpoints import LLAMA, checkpoint

from lmlab.core.errors import LabError
from lmlab.core.files import read_json
from lmlab.core.params import Params
from lmlab.lab.validation import validate

OLD, NEW = "a" * 40, "b" * 40
YARN = {"method": "yarn", "beta": 2}
STUDIES = {
    "extension": {
        "tiny": {
            "factors": [1, 2],
            "methods": {"unchanged": {"method": "none"}, "yarn": YARN},
            "needles": {"trials": 2},
        }
    },
    "needle": {"tiny": {"trials": 2, "per_passage": 2, "extensions": {"y": YARN | {"factor": 4}}}},
}


def test_an_entry_is_pinned_cached_studied_and_marked(tmp_path):
    for revision, layers in ((OLD, 1), (NEW, 2)):
        snapshot = f"cache/models--me--tiny/snapshots/{revision}"
        checkpoint(LLAMA | {"num_hidden_layers": layers}, snapshot)
    hub = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    lab = labs.create(
        tmp_path / "lab",
        ["kn6", "tiny"],
        pretrained={"tiny": {"model": "hf:me/tiny", "revision": OLD}},
        comparisons={"outside": ["kn6", "tiny"]},
        studies=STUDIES,
    )
    labs.run(lab, "lmlab repro -j 1", **hub)

    report = (lab / "reports/README.md").read_text("utf-8")
    rows = [
        line for line in report.splitlines() if line.startswith("| `tiny` | ") and "hf:" in line
    ]
    assert len(rows) == 4 and all("(outside data)" in row for row in rows)
    assert "`tiny` learned from outside data, which may hold the scored text" in report
    results = read_json(lab / "reports/results.json")
    assert results["comparisons"]["outside"]["against"]["tiny"]["verdict"] == "worse"
    assert results["studies"]["extension"]["tiny"]["against"]["yarn"]["verdict"] != "needs seeds"
    assert list(results["studies"]["needle"]["tiny"]["variants"]["y"]["lengths"]) == ["192"]

    labs.set_params(lab, pretrained={"tiny": {"revision": NEW}})
    assert labs.ran(labs.run(lab, "dvc repro fetch@tiny", **hub)) == {"fetch@tiny"}
    assert read_json(lab / "data/models/tiny/config.json")["outside_data"] == f"hf:me/tiny@{NEW}"
    labs.set_params(lab, pretrained={"tiny": {"revision": OLD}})
    assert not labs.ran(labs.run(lab, "dvc repro fetch@tiny", **hub))


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"model": "hf:me/tiny"}, "revision is missing"),
        ({"model": "hf:me/tiny", "revision": "main"}, "a branch or a tag can move"),
        ({"model": "me/tiny", "revision": OLD}, "hf:OWNER/NAME"),
    ],
)
def test_an_entry_that_is_not_pinned_is_refused(entry, fault, tmp_path):
    labs.write_params(tmp_path, labs.DEFAULT | {"pretrained": {"tiny": entry}})
    with pytest.raises(LabError, match=fault):
        validate(Params())
