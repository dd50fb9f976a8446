"""Verdicts, and what they are worth in compute, in sentences."""

from statistics import fmean

from lmlab.comparisons.caveats import listed
from lmlab.comparisons.verdicts import Comparison, Row
from lmlab.report.tables import VERDICT_NAMES, measure, number, teraflops, verdict_cells


def finding(comparison: Comparison) -> str:
    """What was found, in one sentence."""
    baseline, against = comparison["baseline"], comparison["against"]
    if not against:
        loss = number(comparison["means"][baseline]["loss"])
        return f"`{baseline}` has {loss} {measure(comparison)}."
    parts, unit = [], " bits per word" if comparison["unit"] == "word" else ""
    for verdict in ("better", "worse", "equivalent", "within noise", "invalid", "failed"):
        if names := [name for name, row in against.items() if row["verdict"] == verdict]:
            sizes = sorted(abs(against[name]["difference"] or 0) for name in names)
            span = " to ".join(dict.fromkeys(map(number, (sizes[0], sizes[-1]))))
            amount = f" by {span}{unit}" if verdict in ("better", "worse") else ""
            verb = "" if verdict == "failed" else "are " if names[1:] else "is "
            parts.append(f"{listed(names)} {verb}{verdict}{amount}")
    if unjudged := [name for name, row in against.items() if row["verdict"] == "needs seeds"]:
        which = f" on {listed(unjudged)}" if parts else ""
        parts.append(f"a verdict{which} needs more than one seed")
    scale = max(row.get("scale", 0) for row in against.values())
    budget = f" at {scale:g} times the steps" if scale not in (0, 1) else ""
    return f"Against `{baseline}`{budget}, {'; '.join(parts)}."


def worth(name: str, baseline: str, row: Row) -> str:
    """Of a row with budgets."""
    leads = (row["difference"] or 0) < 0
    moves = {
        "grows": "its lead grows" if leads else "it catches up",
        "fades": "its lead fades" if leads else "it falls further behind",
        "unclear": "the difference changes by no more than the noise",
    }
    trend = f" With the budget, {moves[row['trend']]}." if row["budgets"][1:] else ""
    if row["multiplier"] is None:
        return (
            f"`{name}` has no multiplier: these budgets give no loss that both sides reach.{trend}"
        )
    ends = row["multiplier_low"], row["multiplier_high"]
    low, high = (number(end, 2) or "beyond these budgets" for end in ends)
    return (
        f"To match `{name}`, `{baseline}` needs {row['multiplier']:.2f} times its FLOPs "
        f"(95% interval: {low} to {high}).{trend}"
    )


def remarks(comparison: Comparison) -> list[str]:
    """Why a side has no verdict, or what its verdict is worth. A reason may quote a user's code."""
    rows, baseline = comparison["against"], comparison["baseline"]
    reasons = [f"`{name}`: {row['reason']}." for name, row in rows.items() if row["reason"]]
    return reasons + [worth(name, baseline, row) for name, row in rows.items() if "budgets" in row]


def budget_rows(baseline: str, rows: dict[str, Row]) -> list[list[str]]:
    """The headings, then each side at each budget; or nothing, without `scale`."""
    budgets = {name: row["budgets"] for name, row in rows.items() if "budgets" in row}
    if not budgets:
        return []
    timed = all("seconds" in row for row in rows.values() if "budgets" in row)

    def cells(name: str, row: Row, side: int) -> list[str]:
        cost = [teraflops(row["flops"][side] or 0)]
        cost += [number(row["seconds"][side], 1)] if timed else []
        losses, verdict = row["losses"][side], verdict_cells(row if side else None)
        return [name, f"{row['scale']:g}", *cost, str(len(losses)), number(fmean(losses)), *verdict]

    costs = ["Training TFLOP", "Seconds"] if timed else ["Training TFLOP"]
    table = [["Model", "Scale", *costs, "Seeds", "Loss", *VERDICT_NAMES]]
    for alike in zip(*budgets.values(), strict=True):
        table.append(cells(baseline, max(alike, key=lambda row: row["seeds"]), 0))
        table += [cells(name, row, 1) for name, row in zip(budgets, alike, strict=True)]
    return table
