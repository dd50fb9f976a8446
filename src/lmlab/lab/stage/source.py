"""The lab's own code that a stage can run, whichever of its lazy imports have fired."""

import re
import sys
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2]
LAB = PACKAGE.parents[1]
# `stages` imports this module before a stage's own, so this is the code as the stage imports it.
_SOURCE = {
    file: file.read_bytes()
    for file in sorted([*PACKAGE.glob("**/[!.]*.py"), *LAB.glob("stages/[!.]*.py")])
    if file.name != "__init__.py" and not file.is_relative_to(PACKAGE / "lab")  # no result
}
_IMPORT = re.compile(rb"(?m)^ *(?:lazy )?from (lmlab[\w.]*) import (\([^)]*|.*)")
_REGISTRY = re.compile(rb'"(lmlab\.\w+)"')  # a package that is searched for subclasses


def _imported_by(file: Path) -> set[Path]:
    def place(module: bytes) -> Path:
        return LAB.joinpath("src", *module.decode().split("."))

    found = {*place(package).rglob("*.py") for package in _REGISTRY.findall(_SOURCE[file])}
    for module, names in _IMPORT.findall(_SOURCE[file]):
        found.add(place(module).with_suffix(".py"))
        found.update(place(module) / f"{name}.py" for name in re.findall(r"\w+", names.decode()))
    return found & _SOURCE.keys()


def reachable_source() -> dict[Path, bytes]:
    """The files that this process has imported, and all that their imports lead to."""
    loaded = {vars(module).get("__file__") for module in list(sys.modules.values()) if module}
    todo, found = {file for file in _SOURCE if str(file) in loaded}, set()
    while todo:
        found |= todo
        todo = {*_imported_by(file) for file in todo} - found
    return {file: text for file, text in _SOURCE.items() if file in found}


@cache
def source_of(*packages: str) -> dict[Path, bytes]:
    folders = [PACKAGE / package for package in packages]
    return {file: text for file, text in _SOURCE.items() if any(map(file.is_relative_to, folders))}
