"""A tried idea's result, for a person."""

import json
import re
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from lmlab.core.params import Json
from lmlab.report import findings, tables

MAX_NAMES = 3  # of parameters, for each role


def _sides(result: Any) -> list[list[str]]:
    table = [["Model", "Parameters", "Training TFLOP", "Seconds", "Seeds", "Loss"]]
    for side, name in enumerate((result["against"], result["name"])):
        flops, losses = result["flops"][side], result["losses"][side]
        cost = [tables.teraflops(flops) if flops else "", tables.number(result["seconds"][side], 1)]
        loss = tables.number(fmean(losses))
        table.append([name, f"{result['parameters'][side]:,}", *cost, str(len(losses)), loss])
    return table


def _verdict(result: Any) -> str:
    name, baseline, verdict = result["name"], result["against"], result["verdict"]
    amount = f"{tables.signed(result['difference'])} bits per {result['unit']}"
    if verdict == "needs seeds":
        return f"{name} needs seeds: {amount} against {baseline} may be luck."
    relation = {"equivalent": "to", "within noise": "of"}.get(verdict, "than")
    return f"{name} is {verdict} {relation} {baseline}: {amount} (95%: {tables.interval(result)})."


def _notes(result: Json) -> Iterator[str]:
    for name, chosen in zip((result["against"], result["name"]), result["chosen"], strict=True):
        if chosen:
            values = (f"{path.rpartition('.')[2]} {value}" for path, value in chosen.items())
            yield f"The search chose {', '.join(values)} for {name}."
    for role, names in result["roles"].items():
        more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
        yield f"Trained as {role}: {', '.join(names[:MAX_NAMES])}{more}."
    yield from result["caveats"]


def _next_steps(result: Json) -> Iterator[str]:
    tried, used = result["tried"], result["confirmations"]
    if result["half"] == "second":
        yield (
            f"That is on new seeds and the second half of the text. Other ideas tried before: "
            f"{tried}. Earlier uses of that half: {used}."
        )
    elif result["verdict"] == "better":
        yield f"Other ideas tried on this text: {tried}. --confirm rules out the luck of choosing."
    if result["verdict"] == "better":
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", result["name"]).strip("-_") or "idea"
        entry = re.sub(r'"([A-Za-z_][\w./-]*)"', _plain, json.dumps({name: result["entry"]}))
        yield f"To keep it, add under networks in params.yaml:\n  {entry[1:-1]}"


def _plain(quoted: re.Match[str]) -> str:
    return quoted[0] if quoted[1].lower() in ("true", "false", "null") else quoted[1]


def describe(result: Any) -> str:
    name, baseline = result["name"], result["against"]
    if "losses" not in result:
        verb = "is invalid" if result["verdict"] == "invalid" else "failed"
        return f"{name} {verb}: {result['reason']}"
    lines = [_verdict(result)]
    lines += [f"{result['reason'][0].upper()}{result['reason'][1:]}."] if result["reason"] else []
    lines += [findings.worth(name, baseline, result)] if "budgets" in result else []
    table = findings.budget_rows(baseline, {name: result}) or _sides(result)
    lines += ["", tables.as_text(table), "", *_notes(result)]
    lines.append(f"Runs trained just now: {result['runs']}. The figure is {result['figure']}.")
    return "\n".join([*lines, *_next_steps(result)])
