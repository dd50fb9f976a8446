"""Values, tables and findings as text, for the report and for the terminal."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from lmlab.comparisons.intervals import Difference
from lmlab.comparisons.verdicts import Comparison, listed
from lmlab.core.params import Json
from lmlab.scoring.metrics import ModelResults

FACT_NAMES = ["Tokenizer", "Context", "Parameters", "Training TFLOP"]
VERDICT_NAMES = ["Difference (95% interval)", "Could detect", "Verdict"]
LEFT = {"Model", "Tokenizer", "Difference (95% interval)", "Verdict"}  # the others hold numbers


def literal(text: str) -> str:
    """Any text on one line, also inside a table, with nothing in it read as markup."""
    shown = (c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return re.sub(r"[\\`*_|$<>&\[\]~#!@:]", lambda mark: f"&#{ord(mark[0])};", "".join(shown))


def tokens(texts: Iterable[str]) -> str:
    return " ".join(f"<code>{literal(text.replace(' ', '␣'))}</code>" for text in texts)


def fenced(text: str) -> str:
    """A code block whose fence is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:z,.{digits}f}"


def signed(value: float) -> str:
    return f"{value:+z.3f}"


def percent(share: float, digits: int = 0) -> str:
    return f"{share:z.{digits}%}"


def teraflops(flops: float) -> str:
    return f"{flops / 1e12:,.0f}" if flops >= 1e13 else f"{flops / 1e12:.2g}"


def least(rows: Json, *keys: str) -> str:
    """The name of the row with the lowest value under these keys."""
    return min(rows, key=lambda name: reduce(getitem, keys, rows[name]))


def most(rows: Json, *keys: str) -> str:
    return max(rows, key=lambda name: reduce(getitem, keys, rows[name]))


FILTERS: dict[str, Any] = {
    each.__name__: each
    for each in (literal, tokens, fenced, number, signed, percent, teraflops, least, most)
}


def facts(model: ModelResults) -> list[str]:
    size = model["size"]
    active = f" ({size['active']:,} active)" if size["active"] != size["parameters"] else ""
    context = number(model["context"], 0) or "any"
    parameters = f"{size['parameters']:,}{active}"
    training = "unknown" if size["flops"] is None else teraflops(size["flops"])
    outside = " (outside data)" if "outside_data" in model else ""
    return [model["params"]["tokenizer"], context, parameters, training + outside]


def verdict_cells(row: Difference | None) -> list[str]:
    """An interval that leaves out the seeds' noise is not shown."""
    if row is None:
        return ["", "", "baseline"]
    if row["verdict"] == "needs seeds":
        return [signed(row["difference"]), "", row["verdict"]]
    # With digits enough to show which side of 0 each end lies on.
    digits = 3 if min(abs(row["low"]), abs(row["high"])) >= 0.0005 else 5
    interval = f"({row['low']:+.{digits}f} to {row['high']:+.{digits}f})"
    return [f"{signed(row['difference'])} {interval}", number(row["detectable"]), row["verdict"]]


def measure(comparison: Comparison) -> str:
    where = " of the test text" if comparison["text"] == "test" else ""
    return f"bits per {comparison['unit']}{where}"


def rows(comparison: Comparison, models: dict[str, ModelResults]) -> list[list[str]]:
    """The headings, then each side."""
    table = [["Model", *FACT_NAMES, "Seeds", measure(comparison).capitalize(), *VERDICT_NAMES]]
    for name, mean in comparison["means"].items():
        verdict = verdict_cells(comparison["against"].get(name))
        table.append(
            [name, *facts(models[name]), str(mean["seeds"]), number(mean["loss"]), *verdict]
        )
    return table if comparison["against"] else [row[: -len(VERDICT_NAMES)] for row in table]


def _on_texts(model: ModelResults) -> Json:
    return {"validation": model, **model["texts"]}


def by_text(models: dict[str, ModelResults], key: str) -> list[list[str]]:
    """One figure of each model, with a column for each text. Unknown words are told."""

    def cell(score: Json) -> str:
        value = number(score.get(key), 3 if key == "bpc" else 1)
        unknown = f"({score['unknown']:,} unknown words)" if "unknown" in score else ""
        return f"{value} {unknown}".strip()

    texts = _on_texts(next(iter(models.values())))
    head = ["Model", *FACT_NAMES, *map(literal, texts)]
    cells = {name: map(cell, _on_texts(model).values()) for name, model in models.items()}
    return [head, *([name, *facts(model), *cells[name]] for name, model in models.items())]


def as_markdown(table: list[list[str]]) -> str:
    head, *body = table
    rule = "".join("|---" if heading in LEFT else "|--:" for heading in head) + "|"
    lines = (f"| `{name}` | {' | '.join(cells)} |" for name, *cells in body)
    return "\n".join([f"| {' | '.join(head)} |", rule, *lines])


def as_text(table: list[list[str]]) -> str:
    columns = []
    for column in zip(*table, strict=True):
        width, pad = max(map(len, column)), str.ljust if column[0] in LEFT else str.rjust
        columns.append([pad(cell, width) for cell in column])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def finding(comparison: Comparison) -> str:
    """What was found, in one sentence."""
    baseline, against = comparison["baseline"], comparison["against"]
    if not against:
        loss = number(comparison["means"][baseline]["loss"])
        return f"`{baseline}` has {loss} {measure(comparison)}."
    parts, unit = [], " bits per word" if comparison["unit"] == "word" else ""
    for verdict in ("better", "worse", "within noise"):
        if names := [name for name, row in against.items() if row["verdict"] == verdict]:
            sizes = sorted(abs(against[name]["difference"]) for name in names)
            span = " to ".join(dict.fromkeys(map(number, (sizes[0], sizes[-1]))))
            amount = "" if verdict == "within noise" else f" by {span}{unit}"
            parts.append(f"{listed(names)} {'are' if names[1:] else 'is'} {verdict}{amount}")
    if unjudged := [name for name, row in against.items() if row["verdict"] == "needs seeds"]:
        which = f" on {listed(unjudged)}" if parts else ""
        parts.append(f"a verdict{which} needs more than one seed")
    return f"Against `{baseline}`, {'; '.join(parts)}."
