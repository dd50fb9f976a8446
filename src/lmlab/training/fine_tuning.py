"""Continuing a trained network on another text.

A fine-tuned entry is read like any other, but its recipe comes from its parent.
"""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import flatten, lookup, merge
from lmlab.core.saved import SavedModel
from lmlab.tokenizers.held_out import HELD_OUT
from lmlab.tokenizers.registry import tokenizer_of
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import Entry, entry_of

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
