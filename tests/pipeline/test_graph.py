"""dvc.yaml against what its scripts really import."""

import ast
from pathlib import Path

import pytest
import tiny

from lmlab.core.params import read_yaml

STAGES = {n: s.get("do", s) for n, s in read_yaml(tiny.ROOT / "dvc.yaml")["stages"].items()}
del STAGES["validate"]  # it writes no result, so nothing of it can be stale
# These run in every stage, and change no result.
HARMLESS = [Path("src/lmlab/__init__.py"), Path("stages/__init__.py"), Path("src/lmlab/lab")]
# What a script imports by name.
FOUND_BY_NAME = {
    "stages.results": ["comparisons/*/measure.py"],
    "stages.report": ["comparisons/*/figure.py", "studies/*/figure.py"],
}


def filled(stage, text):
    return text.replace("${kind}", stage.get("vars", [{}])[0].get("kind", ""))


def imports_of(file):
    for node in ast.walk(ast.parse((tiny.ROOT / file).read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + name.name for name in node.names)


def files_of(module):
    """The files that importing it runs: each package on the way, then the module."""
    parts = module.split(".")
    top = Path("src" if parts[0] == "lmlab" else "")
    stems = (top.joinpath(*parts[: n + 1]) for n in range(len(parts)))
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return {file for file in files if (tiny.ROOT / file).exists()}


def imported(stage):
    _, _, script, *arguments = filled(stage, stage["cmd"]).split()
    todo, found = files_of(script), set()
    if script == "stages.study":
        todo |= files_of(f"lmlab.studies.{arguments[0]}.measure")
    for pattern in FOUND_BY_NAME.get(script, []):
        todo |= {file.relative_to(tiny.ROOT) for file in tiny.ROOT.glob(f"src/lmlab/{pattern}")}
    while todo := {file for file in todo - found if not any(map(file.is_relative_to, HARMLESS))}:
        found.add(file := todo.pop())
        for module in imports_of(file):
            todo |= files_of(module)
    return {file for file in found if (tiny.ROOT / file).stat().st_size}


@pytest.mark.parametrize("name", STAGES)
def test_deps_are_the_code_that_a_stage_imports(name):
    stage = STAGES[name]
    files = imported(stage)
    deps = [Path(filled(stage, d)) for d in stage["deps"] if d.startswith(("src/", "stages/"))]
    assert not [file for file in files if not any(map(file.is_relative_to, deps))]
    assert not [dep for dep in deps if not any(file.is_relative_to(dep) for file in files)]


def test_packages_hold_no_code_that_deps_could_miss():
    assert not [file for file in tiny.ROOT.glob("src/*/*/**/__init__.py") if file.stat().st_size]
