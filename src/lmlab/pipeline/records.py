"""Holding a stage's record against the lab as it now stands."""

from pathlib import Path

from lmlab.pipeline.engine import Pipeline
from lmlab.process.inputs import digest
from lmlab.process.record import Record


def made_from_others(pipeline: Pipeline, name: str) -> list[str]:
    """The params and files that are not those that the stage's outputs were made from."""

    def now(path: Path) -> str | None:
        # An output's own stage answers for its being as dvc.lock says, or absent.
        if locked := pipeline.locked_hash(path):
            return locked
        return digest(path, pipeline.md5) if path.exists() else None

    if pipeline.is_frozen(name):
        return []
    return Record.among(pipeline.outputs(name)).differences(pipeline.params(), now)


def must_run(pipeline: Pipeline, name: str) -> bool:
    return pipeline.changed(name) or bool(made_from_others(pipeline, name))


def is_stale(pipeline: Pipeline, name: str) -> bool:
    """Like `must_run`, but cached data may be absent, as in a fresh clone."""
    return pipeline.stale(name) or bool(made_from_others(pipeline, name))
