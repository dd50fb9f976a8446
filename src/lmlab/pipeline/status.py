"""Whether the committed results still follow from the code and the params."""

from pathlib import Path

from lmlab.core.files import remove
from lmlab.core.params import read_yaml
from lmlab.pipeline.engine import Pipeline, reading, writing
from lmlab.pipeline.lockfile import LOCK


def _leftovers(pipeline: Pipeline) -> tuple[list[str], list[Path]]:
    """The lock entries and the files of stages that no longer exist."""
    gone = [name for name in pipeline.lock.entries if name not in pipeline.names]
    outputs = {path for name in pipeline.names for path in pipeline.outputs(name)}
    lock = read_yaml(LOCK)["stages"] if gone else {}
    made = {Path(out["path"]) for name in gone for out in lock[name].get("outs", [])}
    return gone, sorted(path for path in made - outputs if path.exists())


def problems() -> list[str]:
    """Stale stages, and what removed stages have left behind."""
    with reading() as pipeline:
        stale = [f"stale: {name}" for name in pipeline.names if pipeline.stale(name)]
        entries, paths = _leftovers(pipeline)
    left = [*(f"{name} in {LOCK}" for name in entries), *paths]
    return stale + [f"left behind: {each}" for each in left]


def current_outputs() -> set[Path]:
    """The outputs of the stages that are up to date, along with all that they need."""
    current: set[str] = set()
    with reading() as pipeline:
        for name in pipeline.names:
            if current >= pipeline.needs(name) and not pipeline.changed(name):
                current.add(name)
        return {path for name in current for path in pipeline.outputs(name)}


def clean() -> None:
    """Delete what removed stages have left behind. DVC's cache keeps its copies."""
    with writing() as pipeline:
        entries, paths = _leftovers(pipeline)
        for path in paths:
            remove(path)
        if entries:
            pipeline.lock.drop(entries)
