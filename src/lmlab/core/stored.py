"""What a model folder holds."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from lmlab.core.errors import LabError
from lmlab.core.files import Json, atomic_folder, read_json, regular, write_json
from lmlab.core.folders import seed_folder
from lmlab.core.params import lookup

FORMAT = 2
WEIGHTS = "model.safetensors"
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Stored:
    """A model as plain data. `config` has its `kind`, `primer`, `params` and `size`."""

    config: Json
    arrays: Arrays
    tokenizer: Json

    def write(self, folder: Path) -> None:
        with atomic_folder(folder) as scratch:
            write_json(scratch / "tokenizer.json", self.tokenizer)
            try:  # not through `bytes`, which would triple the memory of large count tables
                save_file(self.arrays, scratch / WEIGHTS)
            except SafetensorError as error:
                raise LabError(f"cannot write {folder}: {error}") from None
            shutil.copymode(scratch / "tokenizer.json", scratch / WEIGHTS)  # not private
            checksum = {"weights_sha256": _sha256(scratch / WEIGHTS)}
            write_json(scratch / "config.json", {"format": FORMAT} | self.config | checksum)

    @classmethod
    def read(cls, folder: Path) -> "Stored":
        config = read_json(folder / "config.json")
        version = config.pop("format", None) if isinstance(config, dict) else None
        if not isinstance(version, int):
            raise LabError(f"{folder} is not an lmlab model: its config.json has no format")
        if version > FORMAT:
            raise LabError(f"{folder} has format {version}; upgrade lmlab, which reads {FORMAT}")
        weights = regular(folder / WEIGHTS)
        if version > 1 and config.pop("weights_sha256", None) != _sha256(weights):
            raise LabError(f"{weights} is damaged: its checksum is not the one in config.json")
        try:
            arrays = load_file(weights)
        except SafetensorError as error:
            raise LabError(f"{weights} is damaged: {error}") from None
        if version == 1:
            _migrate_from_1(config)
        return cls(config, arrays, read_json(folder / "tokenizer.json"))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _migrate_from_1(config: Json) -> None:
    """In format 1, `qk_norm` normalised each half of latent attention's keys on its own."""
    attention = lookup(config, "params.net.attention") or {}
    if attention.get("latent") and attention.get("qk_norm"):
        attention["qk_norm"] = "halves"
    for member in config.get("members", []):
        _migrate_from_1(member)


def networks_in(config: Json) -> list[Json]:
    """The configs of the networks trained here. A model with none owes nothing to a seed."""
    if config["kind"] == "network":
        return [config] if "train" in config["params"] else []
    return [each for member in config.get("members", []) for each in networks_in(member)]


def write_seeds(seeds: list[Stored], folder: Path) -> None:
    """The first seed's model folder, with the others inside it."""
    with atomic_folder(folder) as scratch:
        for index, model in enumerate(seeds):
            model.write(seed_folder(scratch, index))
