"""The examples of the pages that need no lab, run as they are written."""

import re
import shlex
from pathlib import Path

import pytest
import tiny

from lmlab import cli


def run(page, monkeypatch):
    scope = {}
    text = (tiny.ROOT / "docs" / page).read_text("utf-8")
    for language, code in re.findall(r"(?s)```(sh|python)\n(.*?)```", text):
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
    run("training.md", monkeypatch)
    run("export.md", monkeypatch)
    printed = capfd.readouterr().out
    assert all(part in printed for part in ("Loss: ", "Before: ", "After: ", "generated_text"))
    assert Path("tuned.gguf").read_bytes().startswith(b"GGUF")


def test_kenlm_gives_our_bits_by_the_recipe(kenlm):
    training, export = (tiny.ROOT / "docs" / page for page in ("training.md", "export.md"))
    exec(re.search(r"(?s)```python\n(.*?)```", training.read_text("utf-8"))[1], scope := {})
    scope["model"].export("trigrams.arpa")
    exec(re.search(r"(?s)```python\n(import math.*?)```", export.read_text("utf-8"))[1], scope)
    assert scope["bits"] == pytest.approx(scope["model"].score_text(scope["text"]).bits, rel=1e-4)


def test_the_look_inside(monkeypatch):
    run("inside.md", monkeypatch)
    assert Path("attention.png").read_bytes().startswith(b"\x89PNG")
