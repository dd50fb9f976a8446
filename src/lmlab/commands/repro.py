"""Running the pipeline, or just what one question needs."""

from collections.abc import Sequence

from lmlab.core.params import Params
from lmlab.pipeline.scheduler import run_stages


def repro(targets: Sequence[str] = (), jobs: int | None = None) -> list[str]:
    """Bring comparisons, models or stages up to date, or all of them.

    Gives the table of each comparison and model, and writes its figure under build/comparisons.
    """
    if not targets:
        run_stages((), jobs)
        return []
    from lmlab.commands.answers import answer, question  # slow to import

    params = Params()
    questions = {name: config for name in targets if (config := question(params, name))}
    stages = [name for name in targets if name not in questions]
    stages += [f"score@{side}" for config in questions.values() for side in config.sides]
    run_stages(["validate", *stages] if questions else stages, jobs)
    return [answer(name, config) for name, config in questions.items()]
