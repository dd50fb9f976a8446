"""Running git in a lab."""

import os
import subprocess
from pathlib import Path

from lmlab.core.errors import LabError

# These would aim a command at the repository that it was started from.
_LOCAL = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def run(folder: Path, *command: str, **variables: str) -> str:
    env = {key: value for key, value in os.environ.items() if key not in _LOCAL} | variables
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    if done.returncode:
        reason = " ".join((done.stderr or done.stdout).decode(errors="replace").split())
        raise LabError(f"`{' '.join(command)}` failed: {reason}")
    return os.fsdecode(done.stdout).strip()


def git(folder: Path, *arguments: str, **variables: str) -> str:
    return run(folder, "git", *arguments, **variables)


def ensure_author(folder: Path) -> None:
    """Neither a commit nor `dvc exp run` works without one."""
    for key, default in (("user.name", "lmlab"), ("user.email", "lmlab@localhost")):
        if not git(folder, "config", "--default=", key):
            git(folder, "config", key, default)
