"""A network's entry in params.yaml: a recipe, with the entry's own values laid over it.

A fine-tuned entry is read like any other, but its recipe comes from its parent.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from lmlab.core.errors import Failure, LabError
from lmlab.core.ideas import Idea
from lmlab.core.params import Json, Params, flatten, lookup, merge, nested, parse
from lmlab.core.saved import SavedModel
from lmlab.core.seen import union
from lmlab.tokenizers.registry import tokenizer_of
from lmlab.tokenizers.tokens import HELD_OUT, Dataset
from lmlab.training.settings import NetworkConfig

MAX_CANDIDATES = 256
MAX_EXTENSIONS = 3  # of a grid whose best value lies at its edge
Seeds = Annotated[int, Field(ge=1, le=100)]
Values = Annotated[list[Any], Field(min_length=2)]
# These say what the runs are, or what they are judged on.
FIXED = {
    *("train.seed", "train.init_from", "train.hold_out", "train.scale"),
    *("train.processes", "train.machines", "train.threads"),
}
BUDGET = ("steps", "passes", "scale", "taper", "batch", "max_tokens", "threads")
RATE = "train.optimizer.rate"
ANY_OPTIMIZER = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]  # rates, from Adam's to SGD's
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
    idea: Idea | None = None
    baseline: Entry | None = (
        None  # whose setting the search keeps, unless another is clearly better
    )
    extensions: int = MAX_EXTENSIONS

    def scaled(self, scale: float) -> Entry:
        """With a multiple of the steps."""
        if scale == 1:
            return self
        scaled = [c.with_train(scale=float(scale * (c.train.scale or 1))) for c in self.candidates]
        baseline = self.baseline and self.baseline.scaled(scale)
        return replace(self, candidates=scaled, baseline=baseline)

    def against(self, baseline: Entry) -> Entry:
        """A rate means nothing to another optimizer."""
        mine, theirs = ({*each.idea.functions} if each.idea else set() for each in (self, baseline))
        return (
            self if (mine | theirs) & {"optimizer", "train"} else replace(self, baseline=baseline)
        )


def points(grid: dict[str, list[Any]]) -> list[Json]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _suited(grid: Json, idea: Idea | None) -> Json:
    """An inherited grid, less what the idea has taken over."""
    if idea and "train" in idea.functions:
        return {path: values for path, values in grid.items() if path.startswith("settings.")}
    if idea and "model" in idea.functions:
        grid = {path: values for path, values in grid.items() if not path.startswith("net.")}
    if idea and "optimizer" in idea.functions:
        kept = {path: values for path, values in grid.items() if ".optimizer." not in path}
        return kept | {RATE: ANY_OPTIMIZER}
    return grid


def _grid(recipe: Json, own: Json, idea: Idea | None, where: str) -> dict[str, list[Any]]:
    """The entry's search laid over the recipe's. A value that the entry sets is not searched."""
    if own.get("search", {}) is None:
        return {}
    inherited, added = (
        flatten(parse(Json, each.get("search") or {}, f"{where}.search")) for each in (recipe, own)
    )
    values, inherited = flatten(own), _suited(inherited, idea)
    grid = {path: listed for path, listed in inherited.items() if path not in values} | added
    grid = {path: grid[path] for path in sorted(grid) if grid[path] is not None}
    for path, listed in grid.items():
        parse(Values, listed, f"{where}.search.{path}")
        if path in FIXED or not path.startswith(("net.", "train.", "settings.")):
            raise LabError(f"{where}.search: {path} cannot be searched")
        if path in values:
            raise LabError(f"{where}: {path} is both set and searched; remove one")
    if (count := math.prod(map(len, grid.values()))) > MAX_CANDIDATES:
        raise LabError(f"{where}.search has {count:,} points; the limit is {MAX_CANDIDATES}")
    return grid


def entry_of(recipe: Json, own: Json, where: str) -> Entry:
    settings = merge(recipe, own)
    path = parse(str | None, settings.pop("idea", None), f"{where}.idea")
    idea = Idea.read(Path(path)) if path else None
    grid = _grid(recipe, own, idea, where)
    settings.pop("search", None)
    seeds = parse(Seeds, settings.pop("seeds", 1), f"{where}.seeds")
    if idea and idea.functions.keys() & {"model", "train"}:
        context = lookup(settings, "train.length") or lookup(settings, "net.context")
        settings["net"] = {"family": "module", "context": context}
    candidates = [parse(NetworkConfig, merge(settings, nested(p)), where) for p in points(grid)]
    known = {*names for names in idea.functions.values()} if idea else set()
    if unknown := sorted(candidates[0].settings.keys() - known):
        raise LabError(f"{where}.settings.{unknown[0]} is not an argument of the idea's functions")
    return Entry(seeds, grid, candidates, idea)


def read_entry(params: Params, name: str) -> Entry:
    where = f"networks.{name}"
    return entry_in(params, params.get(where, Json), where)


def entry_in(params: Params, own: Json, where: str) -> Entry:
    """Its baseline is its recipe with the same budget, if that is a whole network."""
    own = dict(own)
    if lookup(own, "train.init_from"):
        raise LabError(
            f"{where} has train.init_from: move it under fine_tuned, where DVC sees its parent"
        )
    source = parse(str, own.pop("recipe", None), f"{where}.recipe")
    recipe = params.recipe(source)
    try:
        entry = entry_of(recipe, own, where)
    except Failure:
        raise
    except LabError as error:
        raise LabError(f"{error} (with recipes.{source})") from None
    with suppress(LabError):
        budget = {key: value for key, value in own.get("train", {}).items() if key in BUDGET}
        plain = {"tokenizer": entry.candidates[0].tokenizer, "train": budget}
        return entry.against(entry_of(recipe, plain, where)) if entry.grid else entry
    return entry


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
        fixed = path in ("tokenizer", "idea") or path.startswith("net.")
        if fixed and not path.endswith("dropout"):
            raise LabError(f"{where}: {path} comes from the parent, and cannot be set")
    return entry_of(_recipe(parent, pretrained), own, where)


def require_network(parent: SavedModel, name: str) -> None:
    if parent.config["kind"] != "network":
        raise LabError(f"{name} is not a network, so it cannot be fine-tuned")
    if lookup(parent.config, "idea.changes_network"):
        raise LabError(f"{name} has an idea's network, so it cannot be fine-tuned")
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
    data = Dataset.of(splits, tokenizer_of(parent), config["primer"], made_from)
    return entry, replace(data, seen=union([data.seen, parent.seen]))
