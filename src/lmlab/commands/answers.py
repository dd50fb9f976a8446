"""The table and the figure of one comparison or one model, without the whole report."""

from pathlib import Path

from lmlab.comparisons.settings import ComparisonConfig, comparison_config
from lmlab.comparisons.verdicts import judge
from lmlab.core.errors import LabError
from lmlab.core.params import MODEL_BLOCKS, Params
from lmlab.plotting import Canvas
from lmlab.reporting import figures, tables
from lmlab.results.gather import model_results

FIGURES, FORMATS = Path("build/comparisons"), ("pdf", "svg", "png")


def question(params: Params, name: str) -> ComparisonConfig | None:
    """What `name` asks for, unless it is left to be a stage. A model is compared with nothing."""
    models = params.get("models", list[str])
    if name in params.names("comparisons"):
        config = comparison_config(params, name)
        if unknown := [side for side in config.sides if side not in models]:
            raise LabError(f"comparisons.{name}: {unknown[0]} is not listed under models")
        return config.model_copy(update={"analyses": []})
    if name in models:
        return ComparisonConfig(sides=[name], analyses=[])
    if any(name in params.names(block) for block in MODEL_BLOCKS):
        raise LabError(f"models must list {name}, so that it is scored")
    return None


def answer(name: str, config: ComparisonConfig) -> str:
    models = {side: model_results(side) for side in config.sides}
    comparison = judge(config, models)
    figures.verdicts(Canvas(FIGURES, FORMATS), name, comparison, models)
    chosen = [
        f"For `{side}`, the search chose {path}: {value}."
        for side, model in models.items()
        for path, value in model.get("search", {}).get("chosen", {}).items()
    ]
    table = tables.as_text(tables.rows(comparison, models))
    where = f"The figure is {FIGURES / name}.pdf, also as SVG and PNG."
    return "\n".join(
        [table, "", *chosen, *comparison["caveats"], tables.finding(comparison), where]
    )
