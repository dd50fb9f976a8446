"""Whether the committed results still follow from the code and the params."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.utils.serialize import modify_yaml

from lmlab.core.errors import LabError
from lmlab.core.files import remove
from lmlab.core.params import read_yaml

LOCK = Path("dvc.lock")


@contextmanager
def open_repo() -> Iterator[Any]:
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with Repo() as repo:
            yield repo
    except DvcException as error:
        reason = " ".join(f"{error} {error.__cause__ or ''}".split())
        hint = "; delete a heading that has no entries left" * ("cannot redefine" in reason)
        raise LabError(reason + hint) from None


def in_order(repo: Any) -> list[Any]:
    """The stages, each after those that it needs."""
    return list(TopologicalSorter(repo.index.graph.adj).static_order())


def _is_stale(stage: Any, upstream: list[Any]) -> bool:
    """Cached data may be absent, as in a fresh clone; what git holds may not."""
    cached = [out.fs_path for each in (stage, *upstream) for out in each.outs if out.use_cache]

    def is_absent(path: Path) -> bool:
        overlaps = (path.is_relative_to(c) or Path(c).is_relative_to(path) for c in cached)
        return not path.exists() and not any(overlaps)

    paths = (Path(each.fs_path) for each in (*stage.deps, *stage.outs))
    return stage.changed(allow_missing=True, upstream=upstream) or any(map(is_absent, paths))


def _leftovers(stages: list[Any]) -> tuple[list[str], list[Path]]:
    """The lock entries and the files of stages that no longer exist."""
    names = {stage.addressing for stage in stages}
    outputs = {Path(out.def_path) for stage in stages for out in stage.outs}
    lock = read_yaml(LOCK)["stages"] if LOCK.exists() else {}
    gone = [name for name in lock if name not in names]
    made = {Path(out["path"]) for name in gone for out in lock[name].get("outs", [])}
    return gone, sorted(path for path in made - outputs if path.exists())


def problems() -> list[str]:
    """Stale stages, and what removed stages have left behind."""
    with open_repo() as repo, repo.lock:
        graph, stages = repo.index.graph, repo.index.stages
        stale = [f"stale: {s.addressing}" for s in stages if _is_stale(s, list(graph[s]))]
        entries, paths = _leftovers(stages)
    left = [*(f"{name} in {LOCK}" for name in entries), *paths]
    return stale + [f"left behind: {each}" for each in left]


def current_outputs() -> set[Path]:
    """The outputs of the stages that are up to date, along with all that they need."""
    current: set[Any] = set()
    with open_repo() as repo:  # with no lock, so as not to be in the way of a run
        for stage in in_order(repo):
            if current.issuperset(repo.index.graph[stage]) and not stage.changed_stage():
                watched = stage.outs if stage.frozen else (*stage.deps, *stage.outs)
                if not any(each.status() for each in watched):
                    current.add(stage)
    return {Path(out.def_path) for stage in current for out in stage.outs}


def clean() -> None:
    """Delete what removed stages have left behind. DVC's cache keeps its copies."""
    with open_repo() as repo, repo.lock:
        entries, paths = _leftovers(repo.index.stages)
        for path in paths:
            remove(path)
        if entries:
            with modify_yaml(LOCK) as lock:
                for name in entries:
                    del lock["stages"][name]
