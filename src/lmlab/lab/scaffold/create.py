"""Making a new, self-contained lab."""

import shutil
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from lmlab.core.errors import LabError
from lmlab.core.files import move_into, refuse_existing, write_text
from lmlab.core.params import lookup
from lmlab.corpus.listing import list_files
from lmlab.lab.scaffold.git import ensure_author, git, run
from lmlab.lab.scaffold.overlay import write_params
from lmlab.lab.scaffold.texts import add_texts

PACKAGE = Path(__file__).resolve().parents[2]
PROFILES = Path(__file__).parent / "profiles"
PROJECT_ONLY = b"\n# For work on lmlab itself"  # a lab has no use for what follows this line
MAX_IN_GIT = 50_000_000  # bytes of text; git hosts refuse files not much larger
README = """# A lab made by lmlab

`make` installs what is needed and runs the pipeline; the report is then `reports/README.md`.
All settings are in `params.yaml`. The stages run the copy of the source in `src/`, so edit it.
`make verify` fails if the results are stale or a claim does not hold, as does the GitHub workflow.
"""
FIRST_COMMIT = "Start a lab"
WRITTEN = {
    "README.md": README,
    "text/.gitkeep": "",
    # All that `dvc init` makes, which sends its analytics before any config can say no.
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}


def _template() -> Path:
    return PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]


def shipped_params() -> Path:
    """The params.yaml that a new lab starts with."""
    originals = PACKAGE / "originals"
    return (originals if originals.is_dir() else _template()) / "params.yaml"


def copy_template(lab: Path) -> None:
    template = _template()
    litter = shutil.ignore_patterns("__pycache__", "template", ".*", "*~")
    shutil.copytree(PACKAGE, lab / "src/lmlab", ignore=litter)
    project = tomllib.loads((template / "pyproject.toml").read_text())
    for name in lookup(project, "tool.hatch.build.targets.wheel.force-include"):
        if (template / name).is_dir():
            shutil.copytree(template / name, lab / name, ignore=litter)
        else:
            (lab / name).write_bytes((template / name).read_bytes().partition(PROJECT_ONLY)[0])
    # These get edited in a lab, so its source keeps the originals for the labs that it makes.
    if not (originals := lab / "src/lmlab/originals").exists():
        originals.mkdir()
        for name in ("params.yaml", "claims.yaml"):
            shutil.copy(lab / name, originals)
    shutil.copytree(originals, lab, dirs_exist_ok=True)
    workflow = (PACKAGE / "lab/scaffold/workflow.yml").read_text()
    for name, text in (WRITTEN | {".github/workflows/claims.yml": workflow}).items():
        write_text(lab / name, text)


def _commit(folder: Path) -> None:
    git(folder, "init", "--initial-branch=main")
    ensure_author(folder)
    if sum(file.stat().st_size for file in list_files(folder / "text")) > MAX_IN_GIT:
        run(folder, sys.executable, "-m", "dvc", "add", "text")
    else:
        git(folder, "add", "--force", "text")  # whatever the user's git ignores
    git(folder, "add", "--all")
    git(folder, "commit", f"--message={FIRST_COMMIT}")


def init(
    folder: str | Path,
    text: Sequence[str | Path] = (),
    profile: str = "default",
    encoding: str = "utf-8",
    **corpus: Any,
) -> None:
    """Make a lab in `folder`, which must be new or empty. `corpus` has further params."""
    folder, paths = Path(folder), [Path(path) for path in text]
    if profile != "default" and not (PROFILES / f"{profile}.yaml").exists():
        known = ", ".join(sorted(file.stem for file in PROFILES.glob("*.yaml")))
        raise LabError(f"profile must be default, {known} (got {profile!r})")
    refuse_existing(folder)
    # On the same disk, so that the moves below cannot fail for lack of room.
    nearest = next(each for each in (folder, *folder.resolve().parents) if each.is_dir())
    with TemporaryDirectory(prefix=".", dir=nearest.resolve()) as scratch:
        lab = Path(scratch)
        copy_template(lab)
        if (claims := PROFILES / "claims" / f"{profile}.yaml").exists():
            shutil.copyfile(claims, lab / "claims.yaml")
        changes = [YAML().load(PROFILES / f"{profile}.yaml")] if profile != "default" else []
        if profile == "demo" and not paths:
            (lab / "text/python.txt").write_text("".join(dict.fromkeys(topics.values())), "utf-8")
        if paths or corpus or profile == "demo":
            changes.append(add_texts(lab, paths, encoding=encoding, **corpus))
        if changes:
            write_params(lab / "params.yaml", *changes)
        _commit(lab)
        folder.mkdir(parents=True, exist_ok=True)
        move_into(folder, lab)
