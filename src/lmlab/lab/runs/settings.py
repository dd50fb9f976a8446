"""How `lmlab repro` tells its stages where runs go. None of it changes what they compute."""

import os

JOBS, CLUSTER = "LMLAB_JOBS", "LMLAB_CLUSTER"
TRAINED_ON = "LMLAB_TRAINED_ON"  # the kind of machine that has trained their runs for them


def for_stages(jobs: int | None, cluster: str | None) -> dict[str, str]:
    return {JOBS: str(jobs or ""), CLUSTER: cluster or ""}


def of_this_stage() -> tuple[int | None, str | None]:
    return int(os.environ.get(JOBS) or 0) or None, os.environ.get(CLUSTER) or None
