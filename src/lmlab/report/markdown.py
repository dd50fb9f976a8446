"""Values as Markdown, for the report's templates."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from lmlab.core.files import Json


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
