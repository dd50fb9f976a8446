"""A Hugging Face checkpoint as one of our stored models. Only JSON and safetensors are read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from lmlab.core.errors import LabError
from lmlab.core.files import read_json
from lmlab.core.params import Json, parse
from lmlab.core.saved import Arrays, Metadata, SavedModel
from lmlab.export import names
from lmlab.models.pretrained import conventions, hub
from lmlab.models.pretrained.architectures import HubConfig, understand
from lmlab.nets.network import Network
from lmlab.nets.size import measure
from lmlab.nets.transformer.model import TransformerConfig
from lmlab.tokenizers.pretrained import PretrainedTokenizer, lossless, parsed

# Older checkpoints hold causal masks and RoPE's frequencies, which follow from the config.
_CONSTANT = re.compile(r"\.(attn\.bias|attn\.masked_bias|rotary_emb\.inv_freq)$")


@contextmanager
def _naming(model: str | Path) -> Iterator[None]:
    try:
        yield
    except LabError as error:
        raise LabError(f"{model}: {error}") from None


def _json(file: Path) -> Json:
    if not file.is_file():
        raise LabError(f"it has no {file.name}")
    return parse(Json, read_json(file), file.name)


def read_shape(model: str | Path) -> tuple[HubConfig, TransformerConfig]:
    """From config.json alone, so that no weights are downloaded."""
    folder, _ = hub.locate(model, [hub.CONFIG])
    with _naming(model):
        return understand(_json(folder / hub.CONFIG))


def _weight_files(folder: Path) -> list[str]:
    """Only the index tells the present shards from those that an older save has left."""
    if (folder / hub.WEIGHTS).is_file():
        return [hub.WEIGHTS]
    if not (folder / hub.INDEX).is_file():
        raise LabError(
            f"it has no {hub.WEIGHTS} or {hub.INDEX}, and pickles are not read: they can run code"
        )
    shards = parse(dict[str, str], _json(folder / hub.INDEX).get("weight_map"), hub.INDEX)
    for name in shards.values():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise LabError(f"{hub.INDEX} names {name!r}, which is outside the folder")
    return sorted(set(shards.values()))


def _read_weights(files: list[Path], net: TransformerConfig) -> Arrays:
    body = "transformer." if net.positions == "learned" else "model."
    arrays = {}
    for file in files:
        if not file.is_file():
            raise LabError(f"{hub.INDEX} names {file.name!r}, which is missing")
        try:
            tensors = load_file(file)
        except SafetensorError as error:
            raise LabError(f"{file.name} is damaged: {error}") from None
        for name, tensor in tensors.items():
            # The original GPT-2 was saved without its head, and so without this prefix.
            prefix = "" if name.startswith((body, names.HEAD)) else body
            if not _CONSTANT.search(name):
                arrays[prefix + name] = tensor.float().numpy()
    return arrays


def _converted(theirs: Arrays, net: TransformerConfig, empty: Network) -> Arrays:
    """Our arrays, if theirs are just what exporting such a network would give."""
    blanks: Arrays = {n: np.broadcast_to(0, t.shape) for n, t in empty.state_dict().items()}
    expected = names.to_theirs(net, blanks)
    head = theirs.pop(f"{names.HEAD}.weight", None) if net.tie else None
    for name in sorted(expected.keys() | theirs.keys()):
        if name not in expected or name not in theirs:
            fault = "is missing from the weights" if name in expected else "has no place"
            raise LabError(f"{name} {fault}")
        if theirs[name].shape != expected[name].shape:
            raise LabError(f"{name} has shape {theirs[name].shape}, not {expected[name].shape}")
        if not np.isfinite(theirs[name]).all():
            raise LabError(f"{name} holds numbers that are not finite")
    ours = names.to_ours(net, theirs)
    if head is not None and not np.array_equal(head, ours["tokens.weight"]):
        raise LabError(f"tie_word_embeddings is set, but {names.HEAD} differs from the embeddings")
    return ours


def _keep_ordinary(tokenizer: Json, primer: int) -> None:
    """Our exports list a newline as an added token to make it BOS, but it is still a newline."""
    if primer in tokenizer["model"]["vocab"].values():
        added = tokenizer["added_tokens"]
        tokenizer["added_tokens"] = [t for t in added if t["special"] or t["id"] != primer]


def read_pretrained(model: str | Path) -> SavedModel:
    """`hf:OWNER/NAME`, `hf:OWNER/NAME@REVISION` or a folder that `save_pretrained` wrote."""
    hub_config, net = read_shape(model)
    with _naming(model):
        net.refuse_oversized(hub_config.vocab_size)
        extension = hub_config.extension()
    small = [hub.CONFIG, hub.TOKENIZER, hub.INDEX, *conventions.FILES]
    folder, source = hub.locate(model, [*small, hub.WEIGHTS])
    with _naming(model):
        theirs = _json(folder / hub.TOKENIZER)
        parsed(theirs)  # damage is named before any part of it is read
        inherited = conventions.read_inherited(folder, hub_config, theirs)
        primer, eos = conventions.text_ends(hub_config, theirs, inherited)
        tokenizer = lossless(theirs, hub_config.vocab_size, eos)
        _keep_ordinary(tokenizer, primer)
        files = _weight_files(folder)
    if str(model).startswith(hub.PREFIX):
        hub.locate(source, files)  # the shards, of that very commit
    with torch.device("meta"):  # shapes without storage
        empty = Network(net, hub_config.vocab_size)
    with _naming(model):
        arrays = _converted(_read_weights([folder / name for name in files], net), net, empty)
    config: Metadata = {
        "kind": "network",
        "origin": "pretrained",
        "tokenizer_kind": PretrainedTokenizer.kind,
        "primer": primer,
        "params": {"tokenizer": source.partition("@")[0], "net": net.model_dump()},
        "size": measure(empty, 0, net.context) | {"tokens": None, "flops": None},  # not known
        "outside_data": source,
        "inherited": dict(inherited),
    }
    if extension:
        config["extension"] = extension
    return SavedModel(config, arrays, tokenizer)
