"""The params of `lmlab train`: those of a file, with the user's changes laid over them."""

import json
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lmlab.core.errors import LabError
from lmlab.core.params import Json, Params, lookup, merge, nested

BLOCKS = ("runtime", "split", "tokenizers")  # a change to anything else is to the model's entry
ARGUMENTS = ("text", "out", "recipe", "init_from", "minutes", "params")  # of `train` itself
SET_BY_TIME = (
    *("steps", "passes", "batch", "length", "optimizer.weight_decay"),
    *("keep_best", "hold_out", "evaluations"),
)
USUAL_TOKENIZER = "bpe1024"  # for a recipe that names none
OWN_TOKENIZER = "own"  # the name of one that is given by its settings


def parse_changes(assignments: list[str], **changes: Any) -> Json:
    """`changes` with these laid over them: "train.steps=100" is {"train": {"steps": 100}}."""
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        if not (path and equals):
            raise LabError(f"--set takes KEY=VALUE, as in train.steps=100 (got {assignment!r})")
        if path.partition(".")[0] in ARGUMENTS:
            raise LabError(f"{path} is not a param; see `lmlab train --help`")
        try:
            changes = merge(changes, nested({path: YAML(typ="safe").load(value)}))
        except YAMLError:
            raise LabError(f"the value of {path} is not valid YAML: {value}") from None
    return changes


def repeating(train: Json) -> str:
    """The flags that set what a time was turned into."""
    return " ".join(f"-S train.{key}={json.dumps(lookup(train, key))}" for key in SET_BY_TIME)


def changed_params(file: Path, changes: Json) -> tuple[Params, Json]:
    """The params with their share of the changes, and the changes to the model's entry."""
    params, own = Params(file), dict(changes)
    blocks = {key: own.pop(key) for key in BLOCKS if key in own}
    if isinstance(own.get("tokenizer"), dict):
        blocks = merge(blocks, {"tokenizers": {OWN_TOKENIZER: own["tokenizer"]}})
        own["tokenizer"] = OWN_TOKENIZER
    params.tree = merge(params.tree, blocks)
    return params, own


def enter(params: Params, name: str, own: Json) -> str:
    """Make `name`, a model or a recipe, an entry with these changes. Gives the entry's block."""
    start: Json
    if name in params.names("ngrams"):
        block, start = "ngrams", {}
    elif name in params.names("networks"):
        block, start = "networks", {"seeds": 1}
    elif name in params.names("recipes") and "smoothing" in params.recipe(name):
        block, start = "ngrams", params.recipe(name)
    elif name in params.names("recipes"):
        tokenizer = params.recipe(name).get("tokenizer") or USUAL_TOKENIZER
        block, start = "networks", {"recipe": name, "tokenizer": tokenizer, "seeds": 1}
    else:
        known = ", ".join(sorted(params.names("recipes") + params.names("ngrams")))
        raise LabError(f"recipe {name} is neither a network in {params.path} nor one of {known}")
    params.tree = merge(params.tree, {block: {name: start | own}})
    return block
