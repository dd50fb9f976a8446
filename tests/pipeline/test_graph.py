"""dvc.yaml against what its scripts really import."""

import ast
from pathlib import Path

import pytest
import tiny

from lmlab.core.params import read_yaml

STAGES = {n: s.get("do", s) for n, s in read_yaml(tiny.ROOT / "dvc.yaml")["stages"].items()}


def files_of(module):
    """The files that importing it runs: each package on the way, then the module."""
    parts = module.split(".")
    top = Path("src" if parts[0] == "lmlab" else "")
    stems = (top.joinpath(*parts[: n + 1]) for n in range(len(parts)))
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return {file for file in files if (tiny.ROOT / file).exists()}


def imported(stage):
    _, _, script, *arguments = stage["cmd"].split()
    todo, found = files_of(script), set()
    if script == "stages.study":
        todo |= files_of(f"lmlab.studies.{arguments[0]}")
    if script == "stages.validate":
        todo |= {f.relative_to(tiny.ROOT) for f in tiny.ROOT.glob("src/lmlab/studies/*.py")}
    while todo:
        found.add(file := todo.pop())
        for node in ast.walk(ast.parse((tiny.ROOT / file).read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in node.names:
                    todo |= files_of(prefix + name.name) - found
    return {file for file in found if (tiny.ROOT / file).stat().st_size}


@pytest.mark.parametrize("name", STAGES)
def test_deps_are_the_code_that_a_stage_imports(name):
    files = imported(STAGES[name])
    deps = [Path(dep) for dep in STAGES[name]["deps"] if dep.startswith(("src/", "stages/"))]
    assert not [file for file in files if not any(map(file.is_relative_to, deps))]
    assert not [dep for dep in deps if not any(file.is_relative_to(dep) for file in files)]


def test_packages_hold_no_code_that_deps_could_miss():
    assert not [file for file in tiny.ROOT.glob("src/**/__init__.py") if file.stat().st_size]
