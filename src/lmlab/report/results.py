"""From the stages' summaries and per-token tables to reports/results.json."""

import math
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypedDict, cast

from lmlab.comparisons.settings import comparison_config
from lmlab.comparisons.sides import top_predictions
from lmlab.comparisons.verdicts import Comparison, Experiments, judge
from lmlab.core.errors import Failure, LabError
from lmlab.core.files import read_json, sha256_of
from lmlab.core.folders import SCORES, SPLITS, STUDIES, TRAINING, scored_texts, seed_folders
from lmlab.core.params import Json, Params
from lmlab.core.saved import read_failure
from lmlab.scoring.metrics import ModelResults, Summary, headline, rounded, top_prediction


class Spread(TypedDict):
    mean: float
    sd: float


class Results(TypedDict):
    corpus: Json
    models: dict[str, ModelResults]
    failures: dict[str, Json]  # the verdict and the reason, of each model that has no score
    seeds: dict[str, dict[str, Spread]]  # by model with several, then by metric
    comparisons: dict[str, Comparison]
    studies: dict[str, dict[str, Json]]  # by kind, then by entry


def model_results(name: str) -> ModelResults:
    """A model's scores, with the first seed's accuracy and the log of its training."""
    summary: Summary = read_json(SCORES / name / "summary.json")
    texts = {"valid": summary, **summary["texts"]}
    scored = {text: metrics["text_sha256"] for text, metrics in texts.items()}
    if scored != {text: sha256_of(path) for text, path in scored_texts().items()}:
        raise LabError(f"{name} was scored on an earlier text; run `lmlab repro {name}`")
    top = top_prediction(*top_predictions(name, summary))
    model = cast(ModelResults, {**summary, **top, "uniform_loss": math.log(summary["vocab_size"])})
    if model["kind"] == "network" and model["origin"] != "pretrained":
        logs = [read_json(seed / "summary.json") for seed in seed_folders(TRAINING / name)]
        model["training"] = logs[0]
        model["spikes"] = [*log["spikes"] for log in logs]
    return model


def _spreads(seeds: list[Json]) -> dict[str, Spread]:
    columns = {metric: [seed[metric] for seed in seeds] for metric in seeds[0]}
    return {metric: {"mean": fmean(each), "sd": stdev(each)} for metric, each in columns.items()}


def outcomes(names: list[str]) -> tuple[dict[str, ModelResults], dict[str, Failure]]:
    """Of the models that have a score, and of the others."""
    failures = {name: failure for name in names if (failure := read_failure(SCORES / name))}
    return {name: model_results(name) for name in names if name not in failures}, failures


def _repeatable(tree: Any) -> Any:
    """Without what depends on the machine's speed and on its cache."""
    if isinstance(tree, dict):
        passing = ("seconds", "runs") if "detectable" in tree else ()
        return {key: _repeatable(value) for key, value in tree.items() if key not in passing}
    return [*map(_repeatable, tree)] if isinstance(tree, list) else tree


def gather(
    params: Params, experiments: Experiments | None, only: set[Path] | None = None
) -> Results:
    """Everything that params.yaml asks for.

    Given `only`, other folders are left out. Without `experiments`, so are comparisons that train.
    """

    def present(names: list[str], parent: Path) -> list[str]:
        return [name for name in names if only is None or parent / name in only]

    def entries(kind: str) -> dict[str, Json]:
        names = present(params.names(f"studies.{kind}"), STUDIES / kind)
        return {name: read_json(STUDIES / kind / name / "summary.json") for name in names}

    order = present(params.get("models", list[str]), SCORES)
    models, failures = outcomes(order)
    configs = {name: comparison_config(params, name) for name in params.names("comparisons")}
    ready = [
        name
        for name, config in configs.items()
        if {*order} >= {*config.sides} and models.keys() & config.sides
        if experiments or not config.trains
    ]
    # DVC hashes the order of a list and not of a mapping, so `models` orders these too.
    ready.sort(key=lambda name: max(map(order.index, configs[name].sides)))
    results: Results = {
        "corpus": read_json(SPLITS / "summary.json"),
        "models": models,
        "failures": {n: {"verdict": f.verdict, "reason": str(f)} for n, f in failures.items()},
        "seeds": {name: _spreads(m["seeds"]) for name, m in models.items() if m["seeds"][1:]},
        "comparisons": {
            name: _repeatable(judge(configs[name], models, failures, experiments)) for name in ready
        },
        "studies": {kind: entries(kind) for kind in params.names("studies")},
    }
    return rounded(results)


def metrics(results: Results) -> Json:
    return {name: headline(model) for name, model in results["models"].items()}
