"""Which fields of a table's rows hold the text, and how their values become text.

A field is a column, or a dotted path such as `doc.text`. It holds a string or a list of turns.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import regex

from lmlab.core.errors import LabError
from lmlab.core.params import Json
from lmlab.corpus.read import named, opening

SPEAKER, SPEECH = ("role", "from", "speaker"), ("content", "value", "text")  # the keys of a turn
MISSING = object()
NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
IDENTIFIER = re.compile(r"[!-~]*[0-9_/:@=.][!-~]*[\w/=]|[!-~]*[0-9]")  # an id, a URL, a file's name
SURROGATE = re.compile("[\ud800-\udfff]")

type Sample = dict[str, list[Any]]  # each field's values in the first rows, less the empty ones


class NoTextColumn(LabError):
    """The table may be sound, but nothing says where its text is."""


def listed(field: str | list[str] | None) -> list[str]:
    return [field] if isinstance(field, str) else field or []


def same_name(column: str, field: str) -> bool:
    return column.strip().casefold() == field.strip().casefold()


def has_name(sample: Sample, field: str) -> bool:
    return any(same_name(name, field) for name in sample)


def _value(row: Any, field: str) -> Any:
    if not isinstance(row, dict):
        return None if row is None else MISSING
    if field in row:
        return row[field]
    outer, dot, inner = field.partition(".")
    return _value(row[outer], inner) if dot and outer in row else MISSING


def _text(value: Any) -> str:
    """A list has a line for each item, and a turn reads `user: Hello`."""
    match value:
        case str() | None:
            return value or ""
        case list():
            return "\n".join(filter(None, map(_text, value)))
        case dict() if speech := [value[key] for key in SPEECH if key in value]:
            speakers = [str(value[key]) for key in SPEAKER if value.get(key)]
            said = _text(speech)
            return f"{speakers[0]}: {said}" if speakers and said else said
        case {"type": _} | {"role": _}:  # a picture, or the call of a tool
            return ""
    raise TypeError


def text_in(row: Json, fields: list[str], where: str, strict: bool = True) -> str | None:
    """The fields' texts, each on a new line. If `strict`, a row must have a sound one."""
    values = [value for field in fields if (value := _value(row, field)) is not MISSING]
    try:
        text = _text(values) if values or not strict else None
    except TypeError, RecursionError:
        text = None
    if text is None and not strict:
        return None
    if text is None:
        names = " or ".join(map(repr, fields))
        raise LabError(f"{where}: the row has no string named {names}; mend or drop that row")
    if strict and not text.isascii() and SURROGATE.search(text):
        raise LabError(f"{where}: half of a surrogate pair, which is no character")
    return text if any(value is not None for value in values) else None


def _leaves(row: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def sample_of(rows: list[Json]) -> Sample:
    sample: Sample = {}
    for row in rows:
        for field, value in _leaves(row):
            values = sample.setdefault(field, [])
            if value not in (None, "", []):
                values.append(value)
    return sample


def _strings(value: Any) -> str:
    """All the strings in a value, whatever its shape."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join(filter(None, map(_strings, value)))
    return value if isinstance(value, str) else ""


def _is_chat(value: Any) -> bool:
    turn = value[0] if isinstance(value, list) else None
    return isinstance(turn, dict) and all(turn.keys() & keys for keys in (SPEAKER, SPEECH))


def _is_words(text: str) -> bool:
    """As a number, a date, an id or a URL is not."""
    start = text[:200].strip()
    mostly_letters = len(NOT_LETTERS.sub("", start)) > sum(map(str.isdigit, start))
    return mostly_letters and not IDENTIFIER.fullmatch(start)


def _most(answers: Iterator[bool]) -> bool:
    each = list(answers)
    return 2 * sum(each) > len(each)


def guess(sample: Sample) -> str | None:
    """The one field that plainly is the text: a chat, or else the only one that holds words."""
    chats = [field for field, values in sample.items() if _most(map(_is_chat, values))]
    strings = {field: [*map(_strings, values)] for field, values in sample.items()}
    worded = [field for field, texts in strings.items() if _most(map(_is_words, texts))]
    if len(chats or worded) != 1:
        return None
    [field] = chats or worded
    texts = strings[field]
    if chats or _most(len(text.split()) > 2 or len(text.encode()) > 20 for text in texts):
        return field
    # A word or two is a label, unless the table is a list of them, as of names with their counts.
    lettered = [each for each in strings.values() if NOT_LETTERS.sub("", "".join(each))]
    return field if len(lettered) == 1 and 2 * len(set(texts)) > len(texts) else None


def find(path: Path, sample: Sample, wanted: str) -> str:
    """The field of this name, which may differ in its case and in the spaces around it."""
    alike = [wanted] if wanted in sample else [name for name in sample if same_name(name, wanted)]
    if len(alike) == 1:
        return alike[0]
    examples = [
        f"{name}={opening(str(values[0]), 30)}" for name, values in sample.items() if values
    ]
    raise NoTextColumn(
        f"{path} has {'several columns' if alike else 'no column'} named {wanted!r}; set "
        f"corpus.field or --field to one or more of its columns: {named([*map(repr, sample)])}. "
        f"For example, {named(examples)}"
    )
