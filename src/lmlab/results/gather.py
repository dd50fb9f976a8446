"""From the stages' summaries and per-token tables to reports/results.json."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmlab.analysis.calibration import top_prediction
from lmlab.analysis.comparison import replicates
from lmlab.core.errors import LabError
from lmlab.core.files import Json, read_json
from lmlab.core.folders import SCORES, SPLITS, STUDIES, SWEEPS, TRAINING, VALID
from lmlab.core.params import Params
from lmlab.results.findings import compare_models, describe_sweep, judge_extensions


def gather(params: Params, only: set[Path] | None = None) -> Json:
    """Everything that params.yaml asks for. Given `only`, other folders are left out."""

    def summaries(names: list[str], parent: Path) -> Json:
        present = (name for name in names if only is None or parent / name in only)
        return {name: read_json(parent / name / "summary.json") for name in present}

    corpus = read_json(SPLITS / "summary.json")
    models = summaries(params.get("models", list[str]), SCORES)
    text = sha256(VALID.read_bytes()).hexdigest()
    for name, model in models.items():
        if model["text_sha256"] != text:
            raise LabError(f"{name} was scored on an earlier text; run `dvc repro score@{name}`")
        table = pd.read_parquet(SCORES / name / "tokens.parquet")
        model |= top_prediction(table.confidence.to_numpy(), (table.top == table.token).to_numpy())
        model["uniform_loss"] = float(np.log(model["vocab_size"]))
        if model["kind"] == "network":
            model["training"] = read_json(TRAINING / name / "summary.json")
            for point in model["training"]["curve"]:
                del point["experts"]
    groups = {n: params.get(f"comparisons.{n}", list[str]) for n in params.names("comparisons")}
    sweeps = summaries(params.names("sweeps"), SWEEPS)
    results = {
        "corpus": corpus,
        "models": models,
        "seeds": replicates(models),
        "comparisons": {
            name: compare_models(group, models)
            for name, group in groups.items()
            if group and all(each in models for each in group)
        },
        "studies": {
            kind: summaries(params.names(f"studies.{kind}"), STUDIES / kind)
            for kind in params.names("studies")
        },
        "sweeps": {name: describe_sweep(name, runs, corpus) for name, runs in sweeps.items()},
    }
    for entry in results["studies"].get("extension", {}).values():
        if "skipped" not in entry:
            judge_extensions(entry)
    return _rounded(results)


def headline(results: Json) -> Json:
    models = results["models"].items()
    return {name: {key: model[key] for key in ("bpc", "bpc_windows")} for name, model in models}


def _rounded(value: Any) -> Any:
    """Seven digits are all that fp32 arithmetic supports."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value
