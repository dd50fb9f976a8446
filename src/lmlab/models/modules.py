"""Any `nn.Module` from tokens to logits as a model, audited as ours are."""

from copy import deepcopy
from pathlib import Path

import numpy as np
from torch import nn

from lmlab.core.errors import LabError
from lmlab.core.files import read_json
from lmlab.core.params import Json, Runtime, lookup, parse
from lmlab.core.protocol import Tokenizer, eos_token
from lmlab.core.saved import Metadata, SavedModel, tokenizer_kind
from lmlab.core.threads import thread_limit
from lmlab.models.model import File, Model
from lmlab.nets.audit import audit
from lmlab.nets.modules import ModuleConfig, UserNetwork
from lmlab.tokenizers.pretrained import PretrainedTokenizer, lossless
from lmlab.tokenizers.registry import from_json
from lmlab.tokenizers.tokens import tokenizer_sha256

AUDITED_TOKENS = 1 << 16  # made up, as there is no text


def _read_tokenizer(path: Path) -> Tokenizer:
    """Ours, if it writes this very file; or else one of the `tokenizers` library."""
    contents = parse(Json, read_json(path), str(path))
    if not isinstance(vocabulary := lookup(contents, "model.vocab"), dict):
        raise LabError(f"{path} is not a tokenizer.json")
    try:
        if (ours := from_json(tokenizer_kind(contents), contents)).to_json() == contents:
            return ours
    except KeyError, TypeError, ValueError:
        pass
    added = contents.get("added_tokens") or []
    size = len({*vocabulary.values(), *(token["id"] for token in added)})
    eos = next((token["id"] for token in added if token["special"]), None)
    return PretrainedTokenizer(lossless(contents, size, eos))


def _usual_primer(tokenizer: Tokenizer) -> int:
    has_newline = b"\n" in tokenizer.pieces and tokenizer.kind != PretrainedTokenizer.kind
    primer = tokenizer.pieces.index(b"\n") if has_newline else eos_token(tokenizer)
    if primer is None:
        raise LabError("the tokenizer has no token to stand before a text; give one as primer")
    return primer


def from_module(
    module: nn.Module, tokenizer: Tokenizer | File, context: int, primer: int | None = None
) -> Model:
    """A copy of a module from tokens (rows, time) to logits (rows, time, vocabulary), as a model.

    `tokenizer` is a model's `raw.tokenizer`, or the path of a tokenizer.json. `primer` is the
    token that stands before a text: a newline, or a pretrained tokenizer's first special token.
    """
    if isinstance(tokenizer, str | Path):
        tokenizer = _read_tokenizer(Path(tokenizer))
    config = parse(ModuleConfig, {"family": "module", "context": context}, "")
    vocab_size = len(tokenizer.pieces)
    net = UserNetwork(deepcopy(module), config, vocab_size).eval()
    audit(
        net, np.random.default_rng(0).integers(vocab_size, size=AUDITED_TOKENS), vocab_size, context
    )
    count = sum(parameter.numel() for parameter in net.parameters())
    about: Metadata = {
        "kind": "network",
        "origin": "module",
        "tokenizer_kind": tokenizer.kind,
        "tokenizer_sha256": tokenizer_sha256(tokenizer),
        "primer": _usual_primer(tokenizer) if primer is None else parse(int, primer, "primer"),
        "params": {"tokenizer": tokenizer.kind, "net": {"family": "module", "context": context}},
        "size": {"parameters": count, "active": count, "tokens": None, "flops": None},
    }
    saved = SavedModel(about, {}, tokenizer.to_json())
    return Model(saved, Runtime(threads=thread_limit()), type(module).__name__, net=net)
