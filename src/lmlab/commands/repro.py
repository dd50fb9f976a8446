"""Running the pipeline, or just what one question needs."""

from collections.abc import Sequence

from lmlab.pipeline.scheduler import run_stages


def repro(targets: Sequence[str] = (), jobs: int | None = None) -> list[str]:
    run_stages(targets, jobs)
    return []
