"""The examples of the pages that need no lab, run as they are written."""

import json
import re
import shlex
from pathlib import Path

import checkpoints
import pytest
import tiny

from lmlab import api, cli


def run(monkeypatch, page, heading=None):
    scope = {}
    for language, code in tiny.examples(page, heading):
        if language == "python" and "kenlm" not in code:  # which has a test of its own
            exec(code, scope)
        for line in code.splitlines() if language == "sh" else []:
            monkeypatch.setattr("sys.argv", shlex.split(line))
            cli.main()


@pytest.fixture(autouse=True)
def _texts(_away_from_the_project, tmp_path, monkeypatch):
    Path("book.txt").write_bytes(tiny.TEXT[:12_000].encode())
    Path("letters.txt").write_bytes(tiny.TEXT[12_000:20_000].encode())
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "hf"))


def test_training_and_exporting(monkeypatch, capfd):
    run(monkeypatch, "training.md")
    run(monkeypatch, "exchange.md", "## Exports")
    printed = capfd.readouterr().out
    assert all(part in printed for part in ("Loss: ", "Before: ", "After: ", "generated_text"))
    assert Path("tuned.gguf").read_bytes().startswith(b"GGUF")


def test_kenlm_gives_our_bits_by_the_recipe(kenlm):
    exec(dict(tiny.examples("exchange.md", "### ARPA"))["python"], scope := {})
    ours = scope["model"].score_texts([scope["text"]], end=True)
    assert scope["bits"] == pytest.approx(ours.bits[0], rel=1e-4)


def test_the_three_jobs_of_scoring(monkeypatch, capfd):
    checkpoints.checkpoint(checkpoints.GPT2, "gpt2")
    load = api.load
    monkeypatch.setattr(api, "load", lambda model: load(model.split("/")[-1]))
    Path("items.csv").write_text("condition,text\nplain,A name is bound.\nodd,A name are bound.\n")
    Path("pairs.csv").write_text("sentence_good,sentence_bad\nIt is.,It are.\n")
    crawl = ["buy cheap pills now " * 9, tiny.TEXT[:500]]
    Path("crawl.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in crawl))
    run(monkeypatch, "scoring.md")
    printed = capfd.readouterr().out
    assert all(part in printed for part in ("Accuracy: ", "odd  ", "Sea you"))
    assert json.loads(Path("kept.jsonl").read_text())["text"] == crawl[1]


def test_the_look_inside(monkeypatch):
    run(monkeypatch, "commands.md", "## A look inside")
    assert Path("attention.png").read_bytes().startswith(b"\x89PNG")


def test_the_way_through_the_code_runs_and_names_real_files(monkeypatch):
    run(monkeypatch, "code.md")
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", (tiny.ROOT / "docs/code.md").read_text("utf-8"))
    assert paths and not [path for path in paths if not (tiny.ROOT / "src/lmlab" / path).exists()]


def test_every_link_of_the_manual_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*tiny.ROOT.glob("*.md"), *tiny.ROOT.glob("docs/*.md")]:
        prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
