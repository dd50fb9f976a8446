"""What a model folder holds, and what is logged of its training."""

import json
import math
import shutil
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NotRequired, Self, TypedDict, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from lmlab.core.errors import Failure, Invalid, LabError
from lmlab.core.files import atomic_folder, read_json, regular, sha256_of, write_json
from lmlab.core.folders import seed_folder
from lmlab.core.ideas import Idea
from lmlab.core.params import Json, lookup, parse
from lmlab.core.probe import Probe
from lmlab.core.seen import Seen

FORMAT = 3
WEIGHTS = "model.safetensors"
FAILURE = "failure.json"  # in place of a model, and of all that would be made from it
MAPPED = {"I32": "<i4", "U32": "<u4", "I64": "<i8"}  # the types of tables, by their stored names
MIN_MAPPED = 1 << 20  # numbers
type Arrays = dict[str, NDArray[Any]]


class Size(TypedDict):
    parameters: int
    active: int  # those that a token uses
    tokens: int | None  # trained on; like the FLOPs, not known of a pretrained model
    flops: int | None


class Trial(TypedDict):
    setting: Json
    bpc: float | None  # None if the run failed
    repeats: NotRequired[list[float | None]]  # with further seeds, where two settings were close


class Search(TypedDict):
    grid: dict[str, list[Any]]  # as given; trials may lie beyond it
    judged_on: str
    trials: list[Trial]
    chosen: Json
    at_edge: list[str]  # the keys whose best value may lie beyond the grid


class Effective(TypedDict):
    """The settings that follow the text's size or the machine, as they were used."""

    steps: int
    batch: int
    length: int
    weight_decay: float
    threads: int


class IdeaUsed(TypedDict):
    sha256: str
    changes_network: bool  # if so, the model cannot be loaded without it
    path: NotRequired[str]


class Metadata(TypedDict):
    kind: Literal["ngram", "network", "mixture"]
    tokenizer_kind: str
    primer: int  # the BOS token
    params: Json
    size: Size
    made_from: NotRequired[Json]  # the params of the corpus, the split and the tokenizer
    tokenizer_sha256: NotRequired[str]
    probe: NotRequired[Probe]

    # Of an n-gram model
    discounts: NotRequired[dict[str, list[float]]]
    fallback_orders: NotRequired[list[int]]

    # Of a network
    origin: NotRequired[Literal["scratch", "fine-tuned", "pretrained", "module"]]
    outside_data: NotRequired[str]  # the pretrained model that it is, or descends from
    inherited: NotRequired[Json]  # what that one says of prompts and of generation
    extension: NotRequired[Json]  # of its context
    trained_with: NotRequired[dict[str, str]]  # the device, the precision and torch's version
    effective: NotRequired[Effective]
    search: NotRequired[Search]
    idea: NotRequired[IdeaUsed]
    roles: NotRequired[dict[str, list[str]]]  # the names of an idea's parameters, by their role

    # Of a mixture
    members: NotRequired[list[Metadata]]
    weights: NotRequired[list[float]]


def trained_networks(config: Metadata) -> list[Metadata]:
    """Those that are not pretrained. A model with none owes nothing to a seed."""
    if config["kind"] == "mixture":
        return [*trained_networks(member) for member in config["members"]]
    return [config] if config["kind"] == "network" and config["origin"] != "pretrained" else []


def needs_users_code(config: Metadata) -> bool:
    own = config.get("origin") == "module" or lookup(config, "idea.changes_network")
    return bool(own) or any(map(needs_users_code, config.get("members", [])))


class Point(TypedDict):
    """Of a loss curve, in bits a token."""

    step: int
    train_bits: NotRequired[float]  # the mean since the last point
    valid_bits: NotRequired[float]
    held_out_bits: NotRequired[float]


class Spike(TypedDict):
    step: int
    loss: str  # in nats; as text, since JSON has no NaN
    rolled_back: bool


class TrainingLog(TypedDict):
    steps: int
    passes: float  # epochs
    kept_step: int  # whose weights the run ended with
    start: Point | Json  # before any step, under `keep_best`; or else empty
    kept: Point
    first_loss: float | None  # in nats; not known of an idea's own loop
    last_bits: float
    spikes: list[Spike]
    curve: list[Point]


@dataclass(frozen=True)
class SavedModel:
    """A model as plain data."""

    config: Metadata
    arrays: Arrays
    tokenizer: Json  # the contents of tokenizer.json
    idea: Idea | None = None  # the code that the caller trusts; never stored
    seen: Seen | None = None  # of the texts that it and its parents were trained on

    def weights_sha256(self) -> str:
        digest = sha256()
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()

    def write(self, folder: Path) -> None:
        with atomic_folder(folder) as scratch:
            write_json(scratch / "tokenizer.json", self.tokenizer)
            if self.seen:
                self.seen.write(scratch)
            try:  # not through `bytes`, which would triple the memory of large count tables
                save_file(self.arrays, scratch / WEIGHTS)
            except SafetensorError as error:
                raise LabError(f"cannot write {folder}: {error}") from None
            shutil.copymode(scratch / "tokenizer.json", scratch / WEIGHTS)  # not private
            checksum = {"weights_sha256": sha256_of(scratch / WEIGHTS)}
            write_json(scratch / "config.json", {"format": FORMAT, **self.config, **checksum})

    @classmethod
    def read(cls, folder: Path) -> Self:
        if failure := read_failure(folder):
            raise failure
        config = read_json(folder / "config.json")
        version = config.pop("format", None) if isinstance(config, dict) else None
        if not isinstance(version, int):
            raise LabError(f"{folder} is not an lmlab model: its config.json has no format")
        refuse_newer(version, str(folder))
        weights = regular(folder / WEIGHTS)
        if version > 1 and config.pop("weights_sha256", None) != sha256_of(weights):
            raise LabError(f"{weights} is damaged: its checksum is not the one in config.json")
        try:
            arrays = _read_arrays(weights)
        except SafetensorError as error:
            raise LabError(f"{weights} is damaged: {error}") from None
        tokenizer = read_json(folder / "tokenizer.json")
        config = migrated(config, version, tokenizer)
        parse(Metadata, config, f"the files of {folder} do not make a model: config")
        return cls(config, arrays, tokenizer, seen=Seen.read(folder))


def _read_arrays(path: Path) -> Arrays:
    """Large tables are mapped, so that only the parts that are looked up take memory."""
    arrays = {}
    with safe_open(path, "numpy") as checked, path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        for name in checked.offset_keys():
            dtype, shape = MAPPED.get(header[name]["dtype"]), header[name]["shape"]
            if dtype and math.prod(shape) >= MIN_MAPPED:
                offset = start + header[name]["data_offsets"][0]
                arrays[name] = np.asarray(np.memmap(file, dtype, "c", offset, shape))
            else:
                arrays[name] = checked.get_tensor(name)
    return arrays


def write_seeds(seeds: list[SavedModel], folder: Path) -> None:
    """The first seed's model folder, with the others inside it."""
    with atomic_folder(folder) as scratch:
        for index, model in enumerate(seeds):
            model.write(seed_folder(scratch, index))


def write_failure(failure: Failure, folder: Path) -> None:
    with atomic_folder(folder) as scratch:
        write_json(scratch / FAILURE, {"verdict": failure.verdict, "reason": str(failure)})


def read_failure(folder: Path) -> Failure | None:
    if not (folder / FAILURE).exists():
        return None
    stored = parse(dict[str, str], read_json(folder / FAILURE), str(folder / FAILURE))
    return (Invalid if stored.get("verdict") == Invalid.verdict else Failure)(stored.get("reason"))


def refuse_newer(version: int, model: str) -> None:
    if version > FORMAT:
        raise LabError(f"{model} has format {version}; upgrade lmlab, which reads {FORMAT}")


def migrated(config: Json, version: int, tokenizer: Json) -> Metadata:
    """The config of an earlier format, rewritten in place."""
    attention = lookup(config, "params.net.attention") or {}
    if version < 2 and attention.get("latent") and attention.get("qk_norm"):
        attention["qk_norm"] = "halves"  # each half of a key was normalised on its own
    if version < 3:  # the kinds had to be told from the contents
        config.setdefault("tokenizer_kind", tokenizer_kind(tokenizer))
        if config.get("kind") == "network":
            trained = "fine-tuned" if lookup(config, "params.train.init_from") else "scratch"
            config.setdefault("origin", trained if lookup(config, "params.train") else "pretrained")
    for member in config.get("members", []):
        migrated(member, version, tokenizer)
    return cast(Metadata, config)


def tokenizer_kind(tokenizer: Json) -> str:
    if lookup(tokenizer, "post_processor.special_tokens.end_of_text"):
        return "pretrained"
    if lookup(tokenizer, "model.type") == "WordLevel":
        return "word"
    return "bpe" if lookup(tokenizer, "pre_tokenizer") else "char"
