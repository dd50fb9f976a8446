"""Laying a profile, or other changes, over a params file."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lmlab.core.params import MODEL_BLOCKS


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


def write_params(path: Path, *changes: Any) -> None:
    yaml = YAML()
    yaml.width = 10_000  # it wraps lists badly
    params = yaml.load(path)
    for each in changes:
        if "models" in each:
            params = _replace(params, each)
        else:
            _overlay(params, each)
    defined = [name for kind in MODEL_BLOCKS for name in params.get(kind, {})]
    params["models"][:] = dict.fromkeys(n for n in [*params["models"], *defined] if n in defined)
    yaml.dump(params, path)
