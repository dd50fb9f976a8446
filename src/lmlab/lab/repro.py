"""Running the pipeline, or just what one comparison or one model needs."""

from collections.abc import Sequence
from pathlib import Path

from lmlab.comparisons.settings import ComparisonConfig, comparison_config
from lmlab.core.errors import LabError
from lmlab.core.params import Params
from lmlab.lab.pipeline.scheduler import run_stages
from lmlab.lab.scaffold.overlay import list_models
lazy from lmlab.comparisons.sides import Side
lazy from lmlab.comparisons.verdicts import Experiments, Row, judge
lazy from lmlab.experiments.comparison import run_comparison
lazy from lmlab.lab.runs.runner import Runner
lazy from lmlab.lab.validation import validate
lazy from lmlab.report import figures, findings, tables
lazy from lmlab.report.plotting import Canvas
lazy from lmlab.report.results import outcomes

FIGURES, FORMATS = Path("build/comparisons"), ("pdf", "svg", "png")


def _question(params: Params, name: str) -> ComparisonConfig | None:
    """What `name` asks for, unless it is left to be a stage. A model is compared with nothing."""
    if name in params.names("comparisons"):
        config = comparison_config(params, name)
        if unknown := [side for side in config.sides if side not in params.models()]:
            raise LabError(f"comparisons.{name}: {unknown[0]} is not a model of this lab")
        return config.model_copy(update={"analyses": []})
    return ComparisonConfig(sides=[name], analyses=[]) if name in params.models() else None


def _answer(name: str, config: ComparisonConfig, experiments: Experiments) -> str:
    models, failures = outcomes(config.sides)
    reasons = [f"`{side}`: {each.verdict}: {each}" for side, each in failures.items()]
    if not models:
        return "\n".join(reasons)
    comparison = judge(config, models, failures, experiments)
    figures.comparison(Canvas(FIGURES, FORMATS), name, comparison, models)
    lines = [tables.as_text(tables.rows(comparison, models)), ""]
    if budgets := findings.budget_rows(comparison["baseline"], comparison["against"]):
        lines += [tables.as_text(budgets), ""]
    for side, model in models.items():
        chosen = model["search"]["chosen"] if "search" in model else {}
        lines += [f"For `{side}`, the search chose {path}: {to}." for path, to in chosen.items()]
    lines += [*comparison["caveats"], *findings.remarks(comparison), findings.finding(comparison)]
    return "\n".join([*lines, f"The figure is {FIGURES / name}.pdf, also as SVG and PNG."])


def repro(
    targets: Sequence[str] = (), jobs: int | None = None, cluster: str | None = None
) -> list[str]:
    """Bring comparisons, models or stages up to date, or all of them.

    Gives the table of each comparison and model, and writes its figure under build/comparisons.
    """
    params = Params()
    questions = {name: config for name in targets if (config := _question(params, name))}
    if params.tree.get("models") != params.models():
        params.tree["models"] = params.models()
        validate(params)  # first, so that a typo in a heading drops no name
        list_models(params)
        print(f"`models` in {params.path} now lists the models that are defined there.")
    stages = [name for name in targets if name not in questions]
    stages += [f"score@{side}" for config in questions.values() for side in config.sides]
    run_stages(["validate", *stages] if questions else stages, jobs, cluster)

    def experiments(config: ComparisonConfig, sides: dict[str, Side]) -> dict[str, Row]:
        with Runner(jobs, cluster) as runner:
            return run_comparison(params, runner, config, sides)

    return [_answer(name, config, experiments) for name, config in questions.items()]
