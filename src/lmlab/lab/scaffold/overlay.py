"""Laying a profile, or other changes, over a params file."""

import json
import re
from io import StringIO
from pathlib import Path
from textwrap import fill
from typing import Any

from ruamel.yaml import YAML

from lmlab.core.files import write_text
from lmlab.core.params import Params

PLAIN = r"(?i)(?!(true|false|null)$)[a-z][\w-]*"  # YAML reads such a name as text


def _overlay(base: Any, changes: Any) -> None:
    """Merge in place, which keeps the comments. A key that ends in `!` replaces or deletes."""
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            _overlay(base[key], value)
        elif key.endswith("!") and value is None:
            del base[key[:-1]]
        else:
            base[key.removesuffix("!")] = value


def _replace(base: Any, whole: Any) -> Any:
    """A profile with its own `models` stands for the whole file, but for these blocks."""
    for key in ("runtime", "split", "corpus"):
        whole.insert(0, key, whole.get(key, base[key]))
    return whole


def as_yaml(tree: Any) -> str:
    yaml = YAML()
    yaml.width = 10_000  # it wraps lists badly
    yaml.dump(tree, text := StringIO())
    return text.getvalue()


def write_params(path: Path, *changes: Any) -> None:
    params = YAML().load(path)
    for each in changes:
        if "models" in each:
            params = _replace(params, each)
        else:
            _overlay(params, each)
    write_text(path, as_yaml(params))
    list_models(Params(path))


def list_models(params: Params) -> None:
    """Make `models` list the models that are defined. DVC needs that, as it cannot join blocks.

    All of the file but that list stays as it was typed.
    """
    quoted = (name if re.fullmatch(PLAIN, name) else json.dumps(name) for name in params.models())
    listed = f"models: [{', '.join(quoted)}]"
    line = fill(listed, 100, subsequent_indent="  ", break_on_hyphens=False)
    text = params.path.read_bytes().decode()
    text += "" if text.endswith("\n") else "\n"
    start = end = len(text)
    for key, value in YAML(typ="safe", pure=True).compose(text).value:
        if key.value == "models":
            last = value.value[-1] if value.value and not value.flow_style else value
            start = key.start_mark.index
            end = text.index(":", start) + 1 if value.value == "" else last.end_mark.index
    write_text(params.path, text[:start] + line + (text[end:] or "\n"))
