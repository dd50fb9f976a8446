"""Values and tables as text, for the report and for the terminal."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from lmlab.comparisons.verdicts import Comparison, Row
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


def facts(model: ModelResults, flops: int | None = None) -> list[str]:
    size = model["size"]
    active = f" ({size['active']:,} active)" if size["active"] != size["parameters"] else ""
    context = number(model["context"], 0) or "any"
    parameters = f"{size['parameters']:,}{active}"
    training = "unknown" if size["flops"] is None else teraflops(flops or size["flops"])
    outside = " (outside data)" if "outside_data" in model else ""
    return [model["params"]["tokenizer"], context, parameters, training + outside]


def interval(row: Row) -> str:
    """With digits enough to show which side of 0 each end lies on."""
    low, high = row["low"] or 0, row["high"] or 0
    digits = 3 if min(abs(low), abs(high)) >= 0.0005 else 5
    return f"{low:+.{digits}f} to {high:+.{digits}f}"


def verdict_cells(row: Row | None) -> list[str]:
    """An interval that leaves out the seeds' noise is not shown."""
    if row is None or row["difference"] is None:
        return ["", "", row["verdict"] if row else "baseline"]
    if row["verdict"] == "needs seeds":
        return [signed(row["difference"]), "", row["verdict"]]
    difference = f"{signed(row['difference'])} ({interval(row)})"
    return [difference, number(row["detectable"]), row["verdict"]]


def measure(comparison: Comparison) -> str:
    where = " of the test text" if comparison["text"] == "test" else ""
    return f"bits per {comparison['unit']}{where}"


def rows(comparison: Comparison, models: dict[str, ModelResults]) -> list[list[str]]:
    """The headings, then each side."""
    table = [["Model", *FACT_NAMES, "Seeds", measure(comparison).capitalize(), *VERDICT_NAMES]]
    against, baseline = comparison["against"], comparison["baseline"]
    # With `scale`, the runs are longer than the models' own.
    flops = {name: row["flops"][1] for name, row in against.items() if "scale" in row}
    flops[baseline] = next((against[name]["flops"][0] for name in flops), None)
    for name, mean in comparison["means"].items():
        cells = facts(models[name], flops.get(name))
        verdict = verdict_cells(against.get(name))
        table.append([name, *cells, str(mean["seeds"]), number(mean["loss"]), *verdict])
    for name in (name for name in against if name not in comparison["means"]):
        table.append([name, *[""] * (len(FACT_NAMES) + 2), *verdict_cells(against[name])])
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
