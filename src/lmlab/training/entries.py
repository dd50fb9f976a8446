"""A network's entry in params.yaml: a recipe, with the entry's own values laid over it.

A fine-tuned entry is read like any other, but its recipe comes from its parent.
"""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.params import Json, Params, flatten, lookup, merge, nested, parse
from lmlab.core.saved import SavedModel
from lmlab.tokenizers.registry import tokenizer_of
from lmlab.tokenizers.tokens import HELD_OUT, Dataset
from lmlab.training.settings import NetworkConfig

MAX_CANDIDATES = 256
Seeds = Annotated[int, Field(ge=1, le=100)]
Values = Annotated[list[Any], Field(min_length=2)]
# These say what the runs are, or what they are judged on.
FIXED = {
    *("train.seed", "train.init_from", "train.hold_out"),
    *("train.processes", "train.machines", "train.threads"),
}
# The start is one of the steps to choose from, so the result is never worse on the held-out slice.
ALWAYS: Json = {
    "hold_out": HELD_OUT,
    "evaluations": 8,
    "keep_best": True,
    "first_loss_margin": None,
}
# What one of our own networks hands down of its training, and what becomes of its rates.
INHERITED = (
    *("steps", "passes", "taper", "min_steps", "batch", "length", "windows"),
    *("optimizer", "schedule", "clip", "z_loss", "own_loss", "spelling", "threads"),
)
RATE_SHARE = 0.5
# For a pretrained model, which comes with no recipe and is large.
PRETRAINED: Json = {
    "steps": 100,
    "passes": 2.0,
    "batch": 1,
    "optimizer": {"rate": 2e-4, "betas": [0.9, 0.95]},
    "schedule": {"kind": "wsd", "warmup": 0.1, "decay": 0.8},
    "clip": 1.0,
    "evaluations": 2,
    "evaluated_tokens": 4096,
}
MAX_PRETRAINED_WINDOW = 1024  # the logits of more would not fit in a laptop's memory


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


def _inherited(train: Json) -> Json:
    kept = {key: train[key] for key in INHERITED if key in train}
    if train.get("init_from"):  # its rates were lowered already
        return kept | {key: train[key] for key in ("evaluations", "evaluated_tokens")}
    optimizer = train["optimizer"]
    rates = [key for key in optimizer if key.endswith("rate") and optimizer[key]]
    return kept | {"optimizer": optimizer | {key: RATE_SHARE * optimizer[key] for key in rates}}


def _recipe(parent: Json, pretrained: bool) -> Json:
    """The parent's network and tokenizer, and training that suits it."""
    if pretrained:
        train = PRETRAINED | {"length": min(parent["net"]["context"], MAX_PRETRAINED_WINDOW)}
    else:
        train = _inherited(parent["train"])
    return {"tokenizer": parent["tokenizer"], "net": parent["net"], "train": merge(ALWAYS, train)}


def tuned_entry(parent: Json, pretrained: bool, own: Json, where: str) -> Entry:
    """Given the parent's params."""
    for path in flatten(own) | flatten(lookup(own, "search") or {}):
        fixed = path == "tokenizer" or path.startswith("net.")
        if fixed and not path.endswith("dropout"):
            raise LabError(f"{where}: {path} comes from the parent, and cannot be set")
    return entry_of(_recipe(parent, pretrained), own, where)


def require_network(parent: SavedModel, name: str) -> None:
    if parent.config["kind"] != "network":
        raise LabError(f"{name} is not a network, so it cannot be fine-tuned")
    if "extension" in parent.config:
        raise LabError(f"{name} has a scaled RoPE, so it cannot be fine-tuned")


def fine_tuning(parent: SavedModel, own: Json, where: str, splits: Path) -> tuple[Entry, Dataset]:
    """The child's entry, and the text under the parent's tokenizer."""
    config = parent.config
    entry = tuned_entry(config["params"], config["origin"] == "pretrained", own, where)
    made_from = {
        "parent": {"sha256": parent.weights_sha256()},
        "tokenizers": lookup(config, "made_from.tokenizers") or {},
    }
    return entry, Dataset.of(splits, tokenizer_of(parent), config["primer"], made_from)
