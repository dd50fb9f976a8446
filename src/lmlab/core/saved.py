"""What a model folder holds."""

import shutil
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from lmlab.core.errors import LabError
from lmlab.core.files import Json, atomic_folder, read_json, regular, sha256_of, write_json
from lmlab.core.folders import seed_folder
from lmlab.core.metadata import Metadata
from lmlab.core.params import lookup, parse

FORMAT = 3
WEIGHTS = "model.safetensors"
type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class SavedModel:
    """A model as plain data."""

    config: Metadata
    arrays: Arrays
    tokenizer: Json  # the contents of tokenizer.json

    def weights_sha256(self) -> str:
        digest = sha256()
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()

    def write(self, folder: Path) -> None:
        with atomic_folder(folder) as scratch:
            write_json(scratch / "tokenizer.json", self.tokenizer)
            try:  # not through `bytes`, which would triple the memory of large count tables
                save_file(self.arrays, scratch / WEIGHTS)
            except SafetensorError as error:
                raise LabError(f"cannot write {folder}: {error}") from None
            shutil.copymode(scratch / "tokenizer.json", scratch / WEIGHTS)  # not private
            checksum = {"weights_sha256": sha256_of(scratch / WEIGHTS)}
            write_json(scratch / "config.json", {"format": FORMAT, **self.config, **checksum})

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = read_json(folder / "config.json")
        version = config.pop("format", None) if isinstance(config, dict) else None
        if not isinstance(version, int):
            raise LabError(f"{folder} is not an lmlab model: its config.json has no format")
        refuse_newer(version, str(folder))
        weights = regular(folder / WEIGHTS)
        if version > 1 and config.pop("weights_sha256", None) != sha256_of(weights):
            raise LabError(f"{weights} is damaged: its checksum is not the one in config.json")
        try:
            arrays = load_file(weights)
        except SafetensorError as error:
            raise LabError(f"{weights} is damaged: {error}") from None
        tokenizer = read_json(folder / "tokenizer.json")
        config = migrated(config, version, tokenizer)
        parse(Metadata, config, f"the files of {folder} do not make a model: config")
        return cls(config, arrays, tokenizer)


def write_seeds(seeds: list[SavedModel], folder: Path) -> None:
    """The first seed's model folder, with the others inside it."""
    with atomic_folder(folder) as scratch:
        for index, model in enumerate(seeds):
            model.write(seed_folder(scratch, index))


def refuse_newer(version: int, model: str) -> None:
    if version > FORMAT:
        raise LabError(f"{model} has format {version}; upgrade lmlab, which reads {FORMAT}")


def migrated(config: Json, version: int, tokenizer: Json) -> Metadata:
    """The config of an earlier format, rewritten in place."""
    attention = lookup(config, "params.net.attention") or {}
    if version < 2 and attention.get("latent") and attention.get("qk_norm"):
        attention["qk_norm"] = "halves"  # each half of a key was normalised on its own
    if version < 3:  # the kinds had to be told from the contents
        config.setdefault("tokenizer_kind", _tokenizer_kind(tokenizer))
        if config.get("kind") == "network":
            trained = "fine-tuned" if lookup(config, "params.train.init_from") else "scratch"
            config.setdefault("origin", trained if lookup(config, "params.train") else "pretrained")
    for member in config.get("members", []):
        migrated(member, version, tokenizer)
    return cast(Metadata, config)


def _tokenizer_kind(tokenizer: Json) -> str:
    if lookup(tokenizer, "post_processor.special_tokens.end_of_text"):
        return "pretrained"
    if lookup(tokenizer, "model.type") == "WordLevel":
        return "word"
    return "bpe" if lookup(tokenizer, "pre_tokenizer") else "char"
