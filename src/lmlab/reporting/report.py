"""The report: which figures to draw, and the page around them."""

import re
from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lmlab.core.files import Json
from lmlab.plotting import Canvas
from lmlab.reporting.figures import context, experts, models, sweeps
from lmlab.reporting.markdown import FILTERS
from lmlab.results.claims import Verdict

TEMPLATES = Path(__file__).parent / "templates"
CONTENTS = "<!-- contents -->"
STUDY_FIGURES: dict[str, Callable[[Canvas, Json], None]] = {
    "vocabulary": models.vocabulary,
    "orders": models.orders,
    "position": models.position,
    "calibration": models.calibration,
    "rank": models.rank,
    "decoding": models.decoding,
    "routing": experts.routing,
    "collapse": experts.collapse,
    "angles": context.angles,
    "extension": context.extension,
    "needle": context.needle,
}


def _finished(results: Json) -> Json:
    """The studies that have a result, without their skipped entries."""
    studies = {
        kind: {name: entry for name, entry in entries.items() if "skipped" not in entry}
        for kind, entries in results["studies"].items()
    }
    return {kind: entries for kind, entries in studies.items() if entries}


def _leaderboard(results: Json) -> list[Json]:
    """Best first. The seeds of one network make one row, with their mean."""
    seeds = results["seeds"]
    later = {name for group in seeds.values() for name in group["names"][1:]}
    rows = []
    for name, model in results["models"].items():
        row = model | {"name": name, "seeds": seeds.get(name)}
        if row["seeds"]:
            row |= {metric: row["seeds"][metric]["mean"] for metric in ("bpc", "bpc_windows")}
        rows += [] if name in later else [row]
    return sorted(rows, key=lambda row: row["bpc"])


def draw(results: Json, folder: Path) -> None:
    canvas = Canvas(folder)
    for name, comparison in results["comparisons"].items():
        group = {n: results["models"][n] for n in [comparison["baseline"], *comparison["against"]]}
        if name == "attention":
            models.cache(canvas, group, comparison["means"])
        elif name in ("reference", "experts"):
            models.curves(canvas, name, group)
    for kind, entries in _finished(results).items():
        if kind in STUDY_FIGURES:
            STUDY_FIGURES[kind](canvas, entries)
    for name, sweep in results["sweeps"].items():
        if routed := {label: v for label, v in sweep["variants"].items() if "experts" in v}:
            experts.balancing(canvas, name, routed)
        if name == "ablation":
            sweeps.ablation(canvas, sweep)
        if name == "tokenizers":
            sweeps.tokenizers(canvas, sweep)
        if "fit" in sweep.get("law", {}):
            sweeps.scaling(canvas, sweep)
    models.leaderboard(canvas, _leaderboard(results))


def render(results: Json, verdicts: list[Verdict]) -> str:
    loader = FileSystemLoader(TEMPLATES)
    pages = Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= FILTERS
    titles: list[str] = []

    def section(title: str) -> str:
        titles.append(title)
        return f"\n## {title}\n"

    pages.globals |= results | {
        "section": section,
        "done": _finished(results),
        "drawn": list(STUDY_FIGURES),
        "leaderboard": _leaderboard(results),
        "verdicts": verdicts,
    }
    page = pages.get_template("report.md").render()
    anchors = (re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)
    links = " · ".join(map("[{}](#{})".format, titles, anchors))
    return page.replace(CONTENTS, links, 1) + "\n"
