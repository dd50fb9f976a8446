"""Continuing a trained network on another text.

A fine-tuned entry is read like any other, but its recipe comes from its parent.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import flatten, lookup, merge
from lmlab.core.protocol import END_OF_TEXT
from lmlab.core.stored import Stored
from lmlab.tokenizers.building import from_json
from lmlab.tokenizers.held_out import HELD_OUT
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
LONGEST_PRETRAINED_WINDOW = 1024  # the logits of more would not fit in a laptop's memory


def _inherited(train: Json) -> Json:
    kept = {key: train[key] for key in INHERITED if key in train}
    if train.get("init_from"):  # its rates were lowered already
        return kept | {key: train[key] for key in ("evaluations", "evaluated_tokens")}
    optimizer = train["optimizer"]
    rates = [key for key in optimizer if key.endswith("rate") and optimizer[key]]
    return kept | {"optimizer": optimizer | {key: RATE_SHARE * optimizer[key] for key in rates}}


def recipe_of(parent: Json) -> Json:
    """From the parent's params: its network and tokenizer, and training that suits it."""
    if "train" in parent:
        train = _inherited(parent["train"])
    else:
        train = PRETRAINED | {"length": min(parent["net"]["context"], LONGEST_PRETRAINED_WINDOW)}
    return {"tokenizer": parent["tokenizer"], "net": parent["net"], "train": merge(ALWAYS, train)}


def tuned_entry(parent: Json, own: Json, where: str) -> Entry:
    """Given the parent's params."""
    for path in flatten(own) | flatten(lookup(own, "search") or {}):
        fixed = path == "tokenizer" or path.startswith("net.")
        if fixed and not path.endswith("dropout"):
            raise LabError(f"{where}: {path} comes from the parent, and cannot be set")
    return entry_of(recipe_of(parent), own, where)


def require_network(parent: Stored, name: str) -> Stored:
    if parent.config["kind"] != "network":
        raise LabError(f"{name} is not a network, so it cannot be fine-tuned")
    if "extension" in parent.config:
        raise LabError(f"{name} has a scaled RoPE, so it cannot be fine-tuned")
    return parent


def tuning_data(parent: Stored, splits: Path) -> Dataset:
    """The text under the parent's tokenizer."""
    tokenizer, primer, end = (
        from_json(parent.tokenizer),
        parent.config["primer"],
        END_OF_TEXT.encode(),
    )
    has_documents = end in (splits / "alphabet.txt").read_bytes() and end in tokenizer.pieces
    if has_documents and tokenizer.pieces[primer] == b"\n":  # the child learns where texts end
        primer = tokenizer.pieces.index(end)
    data = Dataset.of(splits, tokenizer, primer)
    weights = hashlib.sha256()
    for name in sorted(parent.arrays):
        weights.update(np.ascontiguousarray(parent.arrays[name]).data)
    origin = {"parent": {"sha256": weights.hexdigest()}}
    origin["tokenizers"] = lookup(parent.config, "made_from.tokenizers") or {}
    return replace(data, made_from=data.made_from | origin)
