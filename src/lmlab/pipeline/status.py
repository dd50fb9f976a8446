"""Whether results still follow from the code, the params and the text."""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.pipeline.engine import reading
from lmlab.pipeline.leftovers import leftovers
from lmlab.pipeline.lockfile import LOCK
from lmlab.pipeline.records import is_stale, must_run


def problems() -> list[str]:
    """Stale stages, and what removed stages have left behind."""
    with reading() as pipeline:
        stale = [f"stale: {name}" for name in pipeline.names if is_stale(pipeline, name)]
        gone = leftovers(pipeline)
    paths = sorted(path.as_posix() for outputs in gone.values() for path in outputs)
    left = [*(f"{name} in {LOCK}" for name in gone), *paths]
    return stale + [f"left behind: {each}" for each in left]


def current_outputs() -> set[Path]:
    """The outputs of the stages that are up to date, along with all that they need."""
    current: set[str] = set()
    with reading() as pipeline:
        for name in pipeline.names:
            if current >= pipeline.needs(name) and not must_run(pipeline, name):
                current.add(name)
        return {path for name in current for path in pipeline.outputs(name)}


def refuse_stale(output: Path, target: str, otherwise: str = "") -> None:
    """Fail unless the stage that makes `output`, and all that it needs, are up to date."""
    with reading() as pipeline:
        makers = [name for name in pipeline.names if output in pipeline.outputs(name)]
        for name in pipeline.leading_to(makers) if makers else []:
            if is_stale(pipeline, name):
                raise LabError(
                    f"{output.name} is out of date, as {name} is stale; "
                    f"run `lmlab repro {target}`{otherwise}"
                )
