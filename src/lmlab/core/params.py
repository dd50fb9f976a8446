"""Typed access to params.yaml."""

import math
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, TypeForm

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from lmlab.core.errors import LabError
from lmlab.core.files import regular

type Json = dict[str, Any]
MODEL_BLOCKS = ("ngrams", "networks", "pretrained", "fine_tuned", "mixtures")
MAX_YAML_BYTES, MAX_VALUES, MAX_DEPTH = 16 << 20, 1_000_000, 50
Share = Annotated[float, Field(ge=0, lt=1)]


class Config(BaseModel):
    """Settings that refuse unknown keys and values of the wrong type."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    def check(self) -> None:
        """Raise a ValueError if the settings, each valid alone, do not go together."""

    def model_post_init(self, context: Any) -> None:
        self.check()


class Runtime(Config):
    """Where and how the arithmetic is done. It changes the last digits, so it is a param."""

    threads: int = Field(default=2, ge=1, le=1024)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def parse[T](kind: TypeForm[T], value: Any, where: str) -> T:
    """`value` as a `kind`, or an error that names each key at fault."""
    try:
        return _adapter(kind).validate_python(value, strict=True)
    except ValidationError as error:
        raise LabError("; ".join(_describe(e, value, where) for e in error.errors())) from None


def _describe(fault: Any, value: Any, where: str) -> str:
    keys = [where] if where else []
    for depth, key in enumerate(fault["loc"], 1):
        # Pydantic also lists which member of a union it tried; the user typed no such key.
        typed = isinstance(value, list) or (isinstance(value, dict) and key in value)
        if typed and (depth == len(fault["loc"]) or isinstance(value[key], dict | list)):
            keys.append(str(key))
            value = value[key]
    name = ".".join(keys)
    if fault["type"] == "missing":
        return f"{'.'.join([*keys, str(fault['loc'][-1])])} is missing"
    if fault["type"] == "extra_forbidden":
        return f"{name} is not a known setting"
    if fault["type"] == "string_type" and isinstance(fault["input"], int | float):
        return f"{name}: put {fault['input']} in quotes, so that it is read as text"
    got = "" if isinstance(value, dict) else f" (got {value!r})"
    return ": ".join(filter(None, [name, fault["msg"].removeprefix("Value error, ") + got]))


def _is_oversized(document: Node) -> bool:
    """Count the values with each alias written out: ten lines of nested ones make a billion."""

    @cache
    def values(node: Node, depth: int) -> float:
        if isinstance(node, ScalarNode):
            return 1
        if depth > MAX_DEPTH:
            return math.inf
        children = chain(*node.value) if isinstance(node, MappingNode) else node.value
        return 1 + sum(values(child, depth + 1) for child in children)

    return values(document, 1) > MAX_VALUES


def read_yaml(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    try:
        document = yaml.compose(regular(path, MAX_YAML_BYTES).read_bytes())
        if document is None or not _is_oversized(document):
            return document and yaml.constructor.construct_document(document)
    except (YAMLError, ValueError) as error:
        raise LabError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        pass
    limit = f"{MAX_VALUES:,} values, aliases written out, or {MAX_DEPTH} levels"
    raise LabError(f"{path} is past the limit of {limit}")


def merge(base: Json, overrides: Json) -> Json:
    """`base` with `overrides` laid over it, mapping by mapping."""
    merged = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged


def flatten(tree: Json, prefix: str = "") -> Json:
    """The leaves, by their dotted paths."""
    flat: Json = {}
    for key, value in tree.items():
        path = f"{prefix}{key}"
        flat |= flatten(value, f"{path}.") if isinstance(value, dict) else {path: value}
    return flat


def nested(flat: Json) -> Json:
    """The inverse of `flatten`."""
    tree: Json = {}
    for path, value in flat.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        tree = merge(tree, value)
    return tree


def _sorted(tree: Any) -> Any:
    """DVC does not hash a mapping's order, so nothing may depend on it."""
    if isinstance(tree, dict):
        return {key: _sorted(tree[key]) for key in sorted(tree, key=str)}
    return tree


def lookup(tree: Any, path: str) -> Any:
    """The value at a dotted path of keys and list indices, or None."""
    for key in path.split("."):
        if isinstance(tree, list):
            tree = {str(index): value for index, value in enumerate(tree)}
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


class Params:
    """The contents of a params file, which remembers what was asked of it."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        self.path = path
        if not path.exists():
            raise LabError(f"there is no {path} here; run this in the top folder of a lab")
        self._bytes = regular(path, MAX_YAML_BYTES).read_bytes()
        self.tree: Json = _sorted(parse(Json, read_yaml(path), str(path)))
        self.used: set[str] = set()

    def get[T](self, path: str, kind: TypeForm[T]) -> T:
        self.used.add(path)
        if (value := lookup(self.tree, path)) is None:
            raise LabError(f"{self.path} has no {path}")
        return parse(kind, value, path)

    def names(self, path: str) -> list[str]:
        """The keys of a mapping that may have been deleted."""
        self.used.add(path)
        return list(parse(Json, lookup(self.tree, path) or {}, path))

    def models(self) -> list[str]:
        """The names of all models: in the order of `models`, and then any that it lacks."""
        defined = [*self.names(block) for block in MODEL_BLOCKS]
        listed = parse(list[str], self.tree.get("models") or [], "models")
        return [name for name in dict.fromkeys(listed + defined) if name in defined]

    def recipe(self, name: str, descendants: tuple[str, ...] = ()) -> Json:
        """A recipe, laid over any that it `extends`."""
        if name in descendants:
            raise LabError(f"recipes.{name} extends itself")
        own = dict(self.get(f"recipes.{name}", Json))
        if parent := parse(str | None, own.pop("extends", None), f"recipes.{name}.extends"):
            return merge(self.recipe(parent, (*descendants, name)), own)
        return own

    def edited(self) -> list[str]:
        """The params asked for that have since changed on disk."""
        if self.path.read_bytes() == self._bytes:
            return []
        now = read_yaml(self.path)
        return sorted(p for p in self.used if lookup(now, p) != lookup(self.tree, p))
