"""From the stages' summaries and per-token tables to reports/results.json."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmlab.analysis import scaling, words
from lmlab.analysis.calibration import top_prediction
from lmlab.analysis.comparison import bits_by_character, paired_difference, replicates, verdict
from lmlab.core.files import Json, read_json
from lmlab.core.folders import SCORES, STUDIES, SWEEPS, TRAINING
from lmlab.core.params import Params
from lmlab.core.protocol import Floats
from lmlab.corpus.parts import SPLITS, TRAIN, VALID, stored_blocks

MATCH_RUNS = (1, 4, 8)
FEWEST_SCALING_STEPS, MOST_SCALING_PASSES = 20, 1.05


def gather(params: Params, finished_only: bool = False) -> Json:
    """Everything that params.yaml asks for; what other folders lie about is ignored."""

    def summaries(names: list[str], parent: Path) -> Json:
        present = (name for name in names if not finished_only or (parent / name).exists())
        return {name: read_json(parent / name / "summary.json") for name in present}

    corpus = read_json(SPLITS / "summary.json")
    models = summaries(params.get("models", list[str]), SCORES)
    for name, model in models.items():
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
            name: _compare(group, models)
            for name, group in groups.items()
            if group and all(each in models for each in group)
        },
        "studies": {
            kind: summaries(params.names(f"studies.{kind}"), STUDIES / kind)
            for kind in params.names("studies")
        },
        "sweeps": {name: _sweep(name, runs, corpus) for name, runs in sweeps.items()},
    }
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


def _against_first(bits: dict[str, Floats], models: Json, metric: str) -> Json:
    baseline, *others = bits
    spreads = [s[metric]["sd"] for s in replicates(models).values() if bits.keys() & s["names"]]
    seed_sd = max(spreads, default=None)
    rows = {name: paired_difference(bits[baseline], bits[name]) for name in others}
    judged = {name: row | {"verdict": verdict(row, seed_sd)} for name, row in rows.items()}
    return {"baseline": baseline, "metric": metric, "seed_sd": seed_sd, "against": judged}


def _compare(names: list[str], models: Json) -> Json:
    tables = ((name, pd.read_parquet(SCORES / name / "tokens.parquet")) for name in names)
    bits = {name: bits_by_character(table, models[name]["characters"]) for name, table in tables}
    comparison = _against_first(bits, models, "bpc")
    for name, row in comparison["against"].items():
        model = models[name]
        level = models[names[0]]["bpc"] * model["characters"] / model["tokens"]
        curve = model.get("training", {}).get("curve", [])
        below = (point["step"] for point in curve if point.get("valid_bits", np.inf) < level)
        row["ahead_by_step"] = next(below, None)
    return comparison


def _sweep(name: str, runs: Json, corpus: Json) -> Json:
    bits = {}
    for label, run in runs.items():
        table = pd.read_parquet(SWEEPS / name / f"{label}.parquet")
        bits[label] = bits_by_character(table, corpus["valid_characters"])
        correct = (table.top == table.token).to_numpy()
        run["exact_match"] = {str(n): scaling.exact_match(correct, n) for n in MATCH_RUNS}
        curve = run["training"].pop("curve")
        if moe := run["params"]["net"].get("moe"):
            run["experts"] = _expert_history(curve, moe["experts"])
    sweep = {"variants": runs} | _against_first(bits, runs, "bpc_windows")
    if name == "ablation":
        sweep["where"] = _where_in_text(bits)
    if name == "scaling":
        sweep["law"] = _scaling_law(list(runs.values()))
    return sweep


def _expert_history(curve: list[Json], experts: int) -> Json:
    history = np.array([point["experts"] for point in curve]).reshape(len(curve), -1, 1 + experts)
    dropped, load = history[..., 0], history[..., 1:]  # (legs, layers), (legs, layers, experts)
    return {
        "steps": [point["step"] for point in curve],
        "last_layer": load[:, -1].round(4).tolist(),
        "busiest": float(load[-1].max(1).mean() * experts),
        "dropped": float(dropped.mean()),
    }


def _where_in_text(bits: dict[str, Floats]) -> Json:
    """Each variant's difference from the first, split by the kind of text that it lies in."""
    valid = "".join(stored_blocks(VALID))
    kinds = words.character_kinds(valid, words.known_words(valid, stored_blocks(TRAIN)))

    def split(values: Floats) -> Json:
        sums = np.bincount(kinds, values, len(words.KINDS)) / len(kinds)
        return dict(zip(words.KINDS, sums.tolist(), strict=True))

    first, *others = bits
    differences = {label: split(bits[label] - bits[first]) for label in others}
    return {"share": split(np.ones(len(kinds))), "differences": differences}


def _scaling_law(runs: list[Json]) -> Json:
    rows = [(r["size"]["parameters"], r["size"]["tokens"], r["bpc_windows"]) for r in runs]
    n, d, loss = np.array(rows).T
    if (steps := min(run["training"]["steps"] for run in runs)) < FEWEST_SCALING_STEPS:
        return {"skipped": f"its shortest run needs {FEWEST_SCALING_STEPS} steps, and has {steps}"}
    if (passes := max(run["training"]["passes"] for run in runs)) > MOST_SCALING_PASSES:
        return {"skipped": f"the law is about unseen text, and a run made {passes:.1f} passes"}
    if min(len(set(n[:-1])), len(set(d[:-1]))) < 3 or len(runs) < 8:
        return {"skipped": "it needs eight runs, over three sizes and three token counts"}
    fit = scaling.describe_fit(n, d, loss)
    law = scaling.Law(*(fit[name]["value"] for name in scaling.Law._fields))
    budgets = np.geomspace((6 * n * d).min(), (6 * n * d).max(), 20)
    error = fit["predicted"]["value"] - float(loss[-1])
    return {"fit": fit, "error": error, "frontier": scaling.frontier(law, budgets)}
