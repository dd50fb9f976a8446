"""Every kind of stage, called in this process on an awkward text, down to the report."""

import html
import re
import sys
from importlib import import_module
from pathlib import Path

import labs
import pytest
import tiny
from markdown_it import MarkdownIt

from lmlab import api
from lmlab.core.files import read_json
from lmlab.core.folders import MODELS, seed_folders
from lmlab.core.params import Params
from lmlab.lab.pipeline.engine import read_only
from lmlab.lab.stage.record import Record
from lmlab.report import tables

AWKWARD = "$x^2$ $\\bad ``` `` | <script>é 中文 🐕</script> [a](b) *c* &amp; {{ d }} ${e}\n"


def run_every_stage(monkeypatch, lab):
    monkeypatch.chdir(lab)
    monkeypatch.setattr(sys, "path", [str(tiny.ROOT), *sys.path])
    with read_only() as pipeline:
        commands = [pipeline.commands(name)[0][0].split()[2:] for name in pipeline.names]
    for script, *arguments in commands:
        if record := import_module(script).main(Params(), *arguments):
            Record({}, {}, {}).write(record)
    return Path("reports/README.md").read_text("utf-8")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("length", [5_000, 45_000])
def test_the_demo_profile_on_several_awkward_documents(monkeypatch, tmp_path, length):
    text = "".join(tiny.TEXT[n : n + 100] + AWKWARD for n in range(0, length * 6 // 10, 100))
    parts = [text[: length // 2], text[length // 2 :], text[: length // 2]]
    for number, part in enumerate(parts):
        Path(f"part {number}.txt").write_bytes(part.encode())
    api.init("lab", sorted(Path().glob("part*")), "demo")
    short = {"train": {"steps": 12, "batch": 4}}
    unsearched = short | {"seeds": 2, "search": None}  # `early` keeps its search
    labs.set_params(
        tmp_path / "lab",
        runtime={"threads": 1},
        recipes=dict.fromkeys(["retrieval", "early", "narrow", "best"], short)
        | {"study": unsearched},
        networks={"char-small": short},
        studies={"collapse": {"clusters": {"steps": 10}}},
    )
    if length > 5_000:  # the short text has the searches and the budgets
        no_scale = {"budgets": {"scale": []}}
        labs.set_params(tmp_path / "lab", recipes={"early": unsearched}, comparisons=no_scale)
    report = run_every_stage(monkeypatch, tmp_path / "lab")

    results, page = (
        read_json(Path("reports/results.json")),
        MarkdownIt("js-default", {"html": True}).render(report),
    )
    assert "Copies dropped: 1" in report and "<script>" not in page
    assert {Path("reports", name) for name in re.findall('<img src="(.*?)"', page)} == set(
        Path("reports/figures").iterdir()
    )
    assert page.count("<table>") == report.count("\n|---|") + report.count("\n|--:|")
    assert not re.search(r"\b(nan|None|inf)\b", re.sub(r"(?s)<pre>.*?</pre>", "", page))
    assert ("`calibration@char-small`: it needs" in report) == (length == 5_000)
    assert ("`extension@dense`: it needs" in report) == (length == 5_000)
    assert "No network here took more than 12 steps" in report
    assert "No law was fitted: the law is about unseen text" in report
    for name, metrics in read_json(Path("reports/metrics.json")).items():
        valid = Path("data/splits/valid.txt").read_text("utf-8")
        models = map(api.load, seed_folders(MODELS / name))
        seeds = [model.score_text(valid, stream=True).bpc for model in models]
        assert metrics["bpc"] == pytest.approx(sum(seeds) / len(seeds))
        assert api.load(MODELS / name).decode([results["models"][name]["primer"]]) == "\0"
    assert {verdict.outcome for verdict in api.check()} == {"holds", "not applicable"}
    labs.run(Path.cwd(), "dvc commit --force --quiet")  # the stages ran without DVC
    # Only a comparison with further budgets waits for the report.
    assert (len(api.check(partial=True)) < len(api.check())) == (length == 5_000)


def test_users_text_stays_text_in_markdown():
    render = MarkdownIt("js-default", {"html": True}).render
    table = render(f"| a |\n|---|\n| {tables.literal(AWKWARD)} |")
    assert html.unescape(re.search("<td>(.*)</td>", table)[1]) == AWKWARD.replace("\n", "\\n")
    assert set(re.findall(r"<(\w+)", table)) == {"table", "thead", "tbody", "tr", "th", "td"}
    assert render(tables.fenced("```\n# no heading")).count("<pre>") == 1
