"""The report: its own figures and text, and those that each study and analysis brings."""

import math
import re
from importlib import import_module
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lmlab.comparisons.verdicts import Comparison
from lmlab.core.params import Json
from lmlab.report import figures, findings, tables
from lmlab.report.claims import CheckedClaim
from lmlab.report.plotting import Canvas
from lmlab.report.tables import FILTERS, literal
from lmlab.scoring.metrics import ModelResults

PACKAGE = Path(__file__).resolve().parents[1]
CONTENTS = "<!-- contents -->"


def _finished(results: Json) -> Json:
    """The studies that have a result, without their skipped entries."""
    studies = {
        kind: {name: entry for name, entry in entries.items() if "skipped" not in entry}
        for kind, entries in results["studies"].items()
    }
    return {kind: entries for kind, entries in studies.items() if entries}


def _shown(results: Json) -> Json:
    """The models, less those that only unranked comparisons have."""
    ranked: set[str] = set()
    unranked: set[str] = set()
    for comparison in results["comparisons"].values():
        (ranked if comparison["leaderboard"] else unranked).update(comparison["means"])
    models = results["models"]
    names = [name for name in models if name not in unranked - ranked] or list(models)
    return {name: models[name] for name in names}


def _leaderboard(results: Json) -> list[Json]:
    """Best first. A model with unknown words has no bits per character, and so no rank."""

    def on_new_text(row: Json) -> float:
        return row.get("bpc_new", math.inf) if "seen" in row else row["bpc"]

    rows = (model | {"name": name} for name, model in _shown(results).items() if "bpc" in model)
    return sorted(rows, key=on_new_text)


def _has_runs_to_show(comparison: Comparison, sides: dict[str, ModelResults]) -> bool:
    means = comparison["means"]
    return any("search" in model or means[name]["seeds"] > 1 for name, model in sides.items())


def _budget_table(comparison: Comparison) -> str:
    rows = findings.budget_rows(comparison["baseline"], comparison["against"])
    return tables.as_markdown(rows) if rows else ""


def draw(results: Json, folder: Path) -> None:
    canvas = Canvas(folder)
    for name, comparison in results["comparisons"].items():
        sides = {side: results["models"][side] for side in comparison["means"]}
        if _has_runs_to_show(comparison, sides):
            figures.comparison(canvas, f"verdicts-{name}", comparison, sides)
        for kind, found in comparison["analyses"].items():
            import_module(f"lmlab.comparisons.{kind}.figure").draw(canvas, name, sides, found)
    for kind, entries in _finished(results).items():
        if (PACKAGE / "studies" / kind / "figure.py").exists():
            import_module(f"lmlab.studies.{kind}.figure").draw(canvas, entries)
    if rows := _leaderboard(results):
        figures.leaderboard(canvas, rows)


def render(results: Json, claims: list[CheckedClaim]) -> str:
    loader = FileSystemLoader([PACKAGE / "report/templates", PACKAGE])
    pages = Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= FILTERS
    titles: list[str] = []

    def section(title: str) -> str:
        titles.append(title)
        return f"\n## {literal(title)}\n"

    pages.globals |= results | {
        "section": section,
        "done": _finished(results),
        "leaderboard": _leaderboard(results),
        "shown": _shown(results),
        "by_text": lambda key: tables.as_markdown(tables.by_text(_shown(results), key)),
        "claims": claims,
        "fact_names": tables.FACT_NAMES,
        "facts": tables.facts,
        "verdict_cells": tables.verdict_cells,
        "has_runs_to_show": _has_runs_to_show,
        "finding": findings.finding,
        "worth": findings.worth,
        "budget_table": _budget_table,
        "table": lambda each: tables.as_markdown(tables.rows(each, results["models"])),
    }
    page = pages.get_template("report.md").render()
    anchors = (re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)
    links = " · ".join(map("[{}](#{})".format, map(literal, titles), anchors, strict=True))
    return re.sub(r"\n*\Z", "\n", page.replace(CONTENTS, links, 1), count=1)
