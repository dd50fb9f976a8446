"""Bringing a lab up to the installed release.

A lab's first commit holds the release that made it, unedited. The installed release becomes a child
of that commit, or of the last such child, so git has both sides and their base for a merge.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from lmlab.core.errors import LabError
from lmlab.core.files import write_text
from lmlab.core.params import Json, flatten, read_yaml
from lmlab.lab.scaffold.create import FIRST_COMMIT, PACKAGE, copy_template
from lmlab.lab.scaffold.git import ensure_author, git
from lmlab.lab.scaffold.migration import migrate
from lmlab.lab.scaffold.overlay import as_yaml

RELEASE_COMMIT = "Take lmlab"
SETTINGS = ("params.yaml", "claims.yaml")  # these are migrated, not merged
FAMILIES = "src/lmlab/nets/families.py"  # where a user had to list a family before release 0.3.0
THE_USERS = (*SETTINGS, "README.md", "text", ".dvc")


def _version(pyproject: str) -> list[int]:
    number = tomllib.loads(pyproject)["project"]["version"]
    return [int(part) for part in number.split(".") if part.isdigit()]


def _base(lab: Path) -> str:
    """The latest commit that holds a release and none of the user's edits."""
    subjects = f"^({FIRST_COMMIT}|{RELEASE_COMMIT} [0-9.]+)$"
    base = git(lab, "log", "-1", "--topo-order", "--format=%H", "-E", f"--grep={subjects}")
    if not base:
        raise LabError("this history lacks the commit of `lmlab init`; a clone takes `git pull`")
    return base


def _commit_release(lab: Path, base: str) -> tuple[str, str]:
    """The commit of the installed release, which may be `base` itself, and its version."""
    with TemporaryDirectory() as scratch:
        release, index = Path(scratch, "release"), {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        copy_template(release)
        version = _version((release / "pyproject.toml").read_text())
        name = ".".join(map(str, version))
        if version < _version(git(lab, "show", f"{base}:pyproject.toml")):
            raise LabError(f"this lab is newer than the installed lmlab, {name}")
        if "/text" in git(lab, "show", f"{base}:.gitignore").splitlines():
            with (release / ".gitignore").open("a", newline="") as ignored:
                ignored.write("/text\n")  # `lmlab init` gave a large text to DVC
        paths = [path.name for path in release.iterdir() if path.name not in THE_USERS]
        git(lab, "read-tree", base, **index)
        git(lab, f"--work-tree={release}", "add", "--all", "--force", *paths, **index)
        tree = git(lab, "write-tree", **index)
    if tree == git(lab, "rev-parse", f"{base}^{{tree}}"):
        return base, name
    return git(lab, "commit-tree", tree, "-p", base, "-m", f"{RELEASE_COMMIT} {name}"), name


def _comments(text: str) -> list[str]:
    return re.findall(r"(?:^|\s)(#.*)", text, re.MULTILINE)


def _migrated(lab: Path) -> dict[str, str]:
    """The new text of those settings that today's release spells otherwise, with every comment."""
    trees = {name: YAML().load(lab / name) for name in SETTINGS}
    migrate(*trees.values())
    texts = {}
    for name, tree in trees.items():
        if tree == read_yaml(lab / name):
            continue
        text = as_yaml(tree)
        lost = Counter(_comments((lab / name).read_text("utf-8"))) - Counter(_comments(text))
        heading = ["", "# The comments of entries that `lmlab upgrade` has moved or joined:"]
        texts[name] = text + "".join(f"{line}\n" for line in [*heading, *lost.elements()] if lost)
    return texts


def _changes(name: str, before: Json, after: Json) -> Iterator[str]:
    def leaves(tree: Json) -> Json:
        claims = {claim["name"]: claim for claim in tree.get("claims") or []}
        return flatten(tree | {"claims": claims})

    old, new = leaves(before), leaves(after)
    for key in old | new:
        if key not in new:
            yield f"{name}: removed {key}: {old[key]}"
        elif key not in old or old[key] != new[key]:
            yield f"{name}: set {key}: {new[key]}"


def _merge(lab: Path, release: str) -> list[str]:
    """The files in conflict."""
    stay = "merge.directoryRenames=false"  # the user's own files, which their imports look for
    try:
        git(lab, "-c", stay, "merge", "--no-ff", "--no-commit", release)
    except LabError:
        conflicts = git(lab, "diff", "--name-only", "--diff-filter=U").splitlines()
        if not conflicts:
            raise
        if FAMILIES in conflicts:
            git(lab, "rm", FAMILIES)
        return [file for file in conflicts if file != FAMILIES]
    return []


def upgrade(folder: str | Path = ".") -> str:
    """Merge the installed release into a lab, and migrate its params. Gives the version."""
    lab = Path(folder).resolve()
    if not (lab / "src/lmlab").is_dir() or not (lab / ".git").exists():
        raise LabError(f"{lab} is not a lab: it needs src/lmlab and its git repository")
    if PACKAGE.is_relative_to(lab / "src"):
        raise LabError("this is the lab's own lmlab; install the new release, and run that one")
    if git(lab, "status", "--porcelain", "--untracked-files=no"):
        raise LabError("commit your changes first, so that the merge can keep them")
    ensure_author(lab)
    base = _base(lab)
    before = {name: read_yaml(lab / name) for name in SETTINGS}  # now, in case they are bad
    is_first_release = _version(git(lab, "show", f"{base}:pyproject.toml")) < [0, 2]
    settings = _migrated(lab) if is_first_release else {}
    release, version = _commit_release(lab, base)
    if release == base:
        return version
    conflicts = _merge(lab, release)
    for name, text in settings.items():
        write_text(lab / name, text)
        print(*_changes(name, before[name], read_yaml(lab / name)), sep="\n")
    git(lab, "add", *SETTINGS)
    if conflicts:
        raise LabError(
            f"your edits and release {version} meet in {', '.join(conflicts)}; "
            "settle them and `git commit`, or go back with `git merge --abort`"
        )
    git(lab, "commit", f"--message=Upgrade to lmlab {version}")
    return version
