"""What the per-token tables show when several runs are taken together."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lmlab.analysis import scaling, words
from lmlab.analysis.comparison import (
    bits_by_character,
    paired_difference,
    replicates,
    seed_noise,
    verdict,
)
from lmlab.core.files import Json, stored_blocks
from lmlab.core.folders import SCORES, SWEEPS, TRAIN, VALID
from lmlab.core.protocol import Floats

MATCH_RUNS = (1, 4, 8)
FEWEST_STEPS = 100  # in which networks get past their start
FEWEST_SCALING_STEPS, MOST_SCALING_PASSES = 20, 1.05


def _against_first(
    names: list[str], runs: Json, metric: str, bits_of: Callable[[str], Floats]
) -> Json:
    """Each against the first, with the seeds of a network taken together."""
    groups = {name: group for name, group in replicates(runs).items() if name in names}
    seeds = {name: groups[name]["names"] if name in groups else [name] for name in names}
    bits = {name: np.mean([bits_of(seed) for seed in seeds[name]], 0) for name in names}
    (first, *others), noise = names, seed_noise(list(groups.values()), metric)
    rows = {name: paired_difference(bits[first], bits[name]) for name in others}
    for name, row in rows.items():
        row["verdict"] = verdict(row, noise, (len(seeds[first]), len(seeds[name])))
    means = {name: {"loss": float(bits[name].mean()), "seeds": len(seeds[name])} for name in names}
    steps = max((runs[n]["training"]["steps"] for n in names if "training" in runs[n]), default=0)
    table = {"baseline": first, "metric": metric, "noise": noise, "means": means, "against": rows}
    return table | ({"too_few_steps": steps} if 0 < steps < FEWEST_STEPS else {})


def compare_models(names: list[str], models: Json) -> Json:
    def bits_of(name: str) -> Floats:
        table = pd.read_parquet(SCORES / name / "tokens.parquet")
        return bits_by_character(table, models[name]["characters"])

    comparison = _against_first(names, models, "bpc", bits_of)
    for name, row in comparison["against"].items():
        model = models[name]
        curve = [p for p in model.get("training", {}).get("curve", []) if "valid_bits" in p]
        # The curve of a long text, or in short windows, is not on the scale of the final score.
        level = models[names[0]]["bpc_windows"] / model["bpc_windows"]
        below = (p["step"] for p in curve if p["valid_bits"] < level * curve[-1]["valid_bits"])
        row["ahead_by_step"] = next(below, None)
    return comparison


def describe_sweep(name: str, runs: Json, corpus: Json) -> Json:
    def bits_of(label: str) -> Floats:
        table = pd.read_parquet(SWEEPS / name / f"{label}.parquet")
        return bits_by_character(table, corpus["valid_characters"])

    later_seeds = {label for group in replicates(runs).values() for label in group["names"][1:]}
    variants = {label: run for label, run in runs.items() if label not in later_seeds}
    sweep = {"variants": variants} | _against_first(list(variants), runs, "bpc_windows", bits_of)
    for label, run in variants.items():
        curve = run["training"].pop("curve")
        if moe := run["params"]["net"].get("moe"):
            run["experts"] = _expert_history(curve, moe["experts"])
        if name == "scaling":
            table = pd.read_parquet(SWEEPS / name / f"{label}.parquet")
            correct = (table.top == table.token).to_numpy()
            run["exact_match"] = {str(n): scaling.exact_match(correct, n) for n in MATCH_RUNS}
    if name == "ablation":
        sweep["where"] = _where_in_text({label: bits_of(label) for label in variants})
    if name == "scaling":
        sweep["law"] = _scaling_law(list(variants.values()))
    return sweep


def judge_extensions(entry: Json) -> None:
    """Which methods the text's noise cannot tell from the best: at the longest, and once tuned."""
    longest = {method: list(scores.values())[-1] for method, scores in entry["at_once"].items()}
    for key, scores in (("best_at_once", longest), ("best_tuned", entry["tuned"])):
        passages = {method: np.array(score["passages"]) for method, score in scores.items()}
        ranked = sorted(scores, key=lambda method: passages[method].mean())
        gaps = {m: paired_difference(passages[ranked[0]], passages[m], block=1) for m in ranked}
        entry[key] = [method for method in ranked if not gaps[method]["beyond_text_noise"]]
    for scores in (*entry["at_once"].values(), entry["tuned"]):
        for score in scores.values():
            del score["passages"]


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
        return {"skipped": f"the text is so short that a run has only {steps} steps"}
    if (passes := max(run["training"]["passes"] for run in runs)) > MOST_SCALING_PASSES:
        return {"skipped": f"the law is about unseen text, and a run made {passes:.1f} passes"}
    if min(len(set(n[:-1])), len(set(d[:-1]))) < 3 or len(runs) < 8:
        return {"skipped": "it needs eight runs, over three sizes and three token counts"}
    fit = scaling.describe_fit(n, d, loss)
    law = scaling.Law(*(fit[name]["value"] for name in scaling.Law._fields))
    budgets = np.geomspace((6 * n * d).min(), (6 * n * d).max(), 20)
    error = fit["predicted"]["value"] - float(loss[-1])
    return {
        "fit": fit,
        "error": error,
        "searched": list(scaling.EXPONENTS),
        "frontier": scaling.frontier(law, budgets),
    }
