"""A network's entry in params.yaml: a recipe, with the entry's own values laid over it."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any

from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Params, flatten, lookup, merge, nested, parse
from lmlab.training.settings import NetworkConfig

MAX_CANDIDATES = 256
Seeds = Annotated[int, Field(ge=1, le=100)]
Values = Annotated[list[Any], Field(min_length=2)]
# These say what the runs are, or what they are judged on.
FIXED = {
    *("train.seed", "train.init_from", "train.hold_out"),
    *("train.processes", "train.machines", "train.threads"),
}


@dataclass(frozen=True)
class Entry:
    seeds: int
    grid: dict[str, list[Any]]  # by dotted path; empty if nothing is searched
    candidates: list[NetworkConfig]  # one for each of `points(grid)`


def points(grid: dict[str, list[Any]]) -> list[Json]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _grid(recipe: Json, own: Json, where: str) -> dict[str, list[Any]]:
    """The entry's search laid over the recipe's. A value that the entry sets is not searched."""
    if own.get("search", {}) is None:
        return {}
    inherited, added = (
        flatten(parse(Json, each.get("search") or {}, f"{where}.search")) for each in (recipe, own)
    )
    values = flatten(own)
    grid = {path: listed for path, listed in inherited.items() if path not in values} | added
    grid = {path: grid[path] for path in sorted(grid) if grid[path] is not None}
    for path, listed in grid.items():
        parse(Values, listed, f"{where}.search.{path}")
        if path in FIXED or not path.startswith(("net.", "train.")):
            raise LabError(f"{where}.search: {path} cannot be searched")
        if path in values:
            raise LabError(f"{where}: {path} is both set and searched; remove one")
    if (count := math.prod(map(len, grid.values()))) > MAX_CANDIDATES:
        raise LabError(f"{where}.search has {count:,} points; the limit is {MAX_CANDIDATES}")
    return grid


def entry_of(recipe: Json, own: Json, where: str) -> Entry:
    grid, settings = _grid(recipe, own, where), merge(recipe, own)
    settings.pop("search", None)
    seeds = parse(Seeds, settings.pop("seeds", 1), f"{where}.seeds")
    candidates = [parse(NetworkConfig, merge(settings, nested(p)), where) for p in points(grid)]
    return Entry(seeds, grid, candidates)


def read_entry(params: Params, name: str) -> Entry:
    where = f"networks.{name}"
    own = dict(params.get(where, Json))
    if lookup(own, "train.init_from"):
        raise LabError(
            f"{where} has train.init_from: move it under fine_tuned, where DVC sees its parent"
        )
    source = parse(str, own.pop("recipe", None), f"{where}.recipe")
    recipe = params.recipe(source)
    try:
        return entry_of(recipe, own, where)
    except LabError as error:
        raise LabError(f"{error} (with recipes.{source})") from None


def network_config(params: Params, name: str) -> NetworkConfig:
    """The entry's settings. Those that are searched have the first value of their grid."""
    return read_entry(params, name).candidates[0]
