"""Making a new, self-contained lab."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from lmlab.core.errors import LabError
from lmlab.core.files import refuse_existing
from lmlab.corpus.listing import list_files
from lmlab.scaffold.overlay import write_params
from lmlab.scaffold.texts import add_texts

PACKAGE = Path(__file__).resolve().parents[1]
PROFILES = Path(__file__).parent / "profiles"
# pyproject.toml puts the same files into a wheel, under lmlab/template.
FILES = [
    "dvc.yaml",
    "params.yaml",
    "claims.yaml",
    "Makefile",
    "pyproject.toml",
    "constraints.txt",
    "LICENSE",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
]
PROJECT_ONLY = b"\n# For work on lmlab itself"  # a lab has no use for what follows this line
MOST_IN_GIT = 50_000_000  # bytes of text; git hosts refuse files not much larger
README = """# A lab made by lmlab

`make` installs what is needed and runs the pipeline; the report is then `reports/README.md`.
All settings are in `params.yaml`. The stages run the copy of the source in `src/`, so edit it.
"""


def _copy_template(lab: Path) -> None:
    template = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
    litter = shutil.ignore_patterns("__pycache__", "template")
    shutil.copytree(PACKAGE, lab / "src/lmlab", ignore=litter)
    shutil.copytree(template / "stages", lab / "stages", ignore=litter)
    for name in FILES:
        (lab / name).write_bytes((template / name).read_bytes().partition(PROJECT_ONLY)[0])
    # These get edited in a lab, so its source keeps the originals for the labs that it makes.
    if not (originals := lab / "src/lmlab/originals").exists():
        originals.mkdir()
        for name in ("params.yaml", "claims.yaml"):
            shutil.copy(lab / name, originals)
    shutil.copytree(originals, lab, dirs_exist_ok=True)
    (lab / "README.md").write_text(README)
    (lab / "text").mkdir()
    (lab / "text/.gitkeep").touch()


def _run(folder: Path, *command: str) -> None:
    # Git's variables would aim these commands at the repository that they were started from.
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {key: value for key, value in os.environ.items() if key not in local}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"`{' '.join(command)}` failed: {' '.join(done.stderr.split())}")


def _commit(folder: Path) -> None:
    _run(folder, "git", "init", "--initial-branch=main")
    _run(folder, sys.executable, "-m", "dvc", "init")
    _run(folder, sys.executable, "-m", "dvc", "config", "core.analytics", "false")
    for key, default in (("user.name", "lmlab"), ("user.email", "lmlab@localhost")):
        try:
            _run(folder, "git", "config", key)
        except LabError:  # neither this commit nor `dvc exp run` works without one
            _run(folder, "git", "config", key, default)
    if sum(file.stat().st_size for file in list_files(folder / "text")) > MOST_IN_GIT:
        _run(folder, sys.executable, "-m", "dvc", "add", "text")
    else:
        _run(folder, "git", "add", "--force", "text")  # whatever the user's git ignores
    _run(folder, "git", "add", "--all")
    _run(folder, "git", "commit", "--message=Start a lab")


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
        _copy_template(lab)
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
        # Entry by entry, since the folder may be the shell's working directory.
        for entry in lab.iterdir():
            entry.rename(folder / entry.name)
