"""Whether results still follow from the code, the params and the text."""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.lab.pipeline.engine import Pipeline, read_only
from lmlab.lab.pipeline.leftovers import leftovers
from lmlab.lab.pipeline.lockfile import LOCK


def problems() -> list[str]:
    """Stale stages, and what removed stages have left behind."""
    with read_only() as pipeline:
        stale = [name for name in pipeline.names if pipeline.is_stale(name, allow_missing=True)]
        gone = leftovers(pipeline)
    paths = sorted(path.as_posix() for outputs in gone.values() for path in outputs)
    left = [*(f"{name} in {LOCK}" for name in gone), *paths]
    return [f"stale: {name}" for name in stale] + [f"left behind: {each}" for each in left]


def _is_stale(pipeline: Pipeline, name: str, allow_missing: bool = False) -> bool:
    """An edit of any recipe reruns each `recipe@` stage, but a network's record knows its own."""
    return not name.startswith("recipe@") and pipeline.is_stale(name, allow_missing)


def current_outputs() -> set[Path]:
    """The outputs of the stages that are up to date, along with all that they need."""
    current: set[str] = set()
    with read_only() as pipeline:
        for name in pipeline.names:
            if current >= pipeline.needs(name) and not _is_stale(pipeline, name):
                current.add(name)
        return {*pipeline.outputs(name) for name in current}


def refuse_stale(output: Path, target: str, otherwise: str = "") -> None:
    """Fail unless the stage that makes `output`, and all that it needs, are up to date."""
    with read_only() as pipeline:
        makers = [name for name in pipeline.names if output in pipeline.outputs(name)]
        for name in pipeline.leading_to(makers) if makers else []:
            if _is_stale(pipeline, name, allow_missing=True):
                raise LabError(
                    f"{output.name} is out of date, as {name} is stale; "
                    f"run `lmlab repro {target}`{otherwise}"
                )
