"""From the stages' summaries and per-token tables to reports/results.json."""

import math
from pathlib import Path
from statistics import fmean, stdev
from typing import TypedDict, cast

from lmlab.comparisons.settings import comparison_config
from lmlab.comparisons.sides import top_predictions
from lmlab.comparisons.verdicts import Comparison, judge
from lmlab.core.errors import LabError
from lmlab.core.files import read_json, sha256_of
from lmlab.core.folders import SCORES, SPLITS, STUDIES, TRAINING, scored_texts, seed_folders
from lmlab.core.params import Json, Params
from lmlab.scoring.metrics import ModelResults, Summary, headline, rounded, top_prediction


class Spread(TypedDict):
    mean: float
    sd: float


class Results(TypedDict):
    corpus: Json
    models: dict[str, ModelResults]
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


def gather(params: Params, only: set[Path] | None = None) -> Results:
    """Everything that params.yaml asks for. Given `only`, other folders are left out."""

    def present(names: list[str], parent: Path) -> list[str]:
        return [name for name in names if only is None or parent / name in only]

    def entries(kind: str) -> dict[str, Json]:
        names = present(params.names(f"studies.{kind}"), STUDIES / kind)
        return {name: read_json(STUDIES / kind / name / "summary.json") for name in names}

    order = present(params.get("models", list[str]), SCORES)
    models = {name: model_results(name) for name in order}
    configs = {name: comparison_config(params, name) for name in params.names("comparisons")}
    ready = [name for name, config in configs.items() if models.keys() >= set(config.sides)]
    # DVC hashes the order of a list and not of a mapping, so `models` orders these too.
    ready.sort(key=lambda name: max(map(order.index, configs[name].sides)))
    results: Results = {
        "corpus": read_json(SPLITS / "summary.json"),
        "models": models,
        "seeds": {name: _spreads(m["seeds"]) for name, m in models.items() if m["seeds"][1:]},
        "comparisons": {name: judge(configs[name], models) for name in ready},
        "studies": {kind: entries(kind) for kind in params.names("studies")},
    }
    return rounded(results)


def metrics(results: Results) -> Json:
    return {name: headline(model) for name, model in results["models"].items()}
