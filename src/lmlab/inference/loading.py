"""From stored data to a model that predicts."""

from dataclasses import replace

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Runtime, parse
from lmlab.core.protocol import LanguageModel
from lmlab.core.stored import Stored
from lmlab.mixtures.model import Mixture, members_of
from lmlab.ngram.model import NgramModel
from lmlab.tokenizers.building import from_json


def build(stored: Stored, runtime: Runtime) -> LanguageModel:
    kind, tokenizer = stored.config["kind"], from_json(stored.tokenizer)
    if not 0 <= stored.config["primer"] < len(tokenizer.pieces):
        raise LabError(f"the primer, {stored.config['primer']}, is not a token of this model")
    if kind == "ngram":
        return NgramModel(stored.arrays, tokenizer, stored.config["primer"])
    if kind == "mixture":
        members = [build(member, runtime) for member in members_of(stored)]
        return Mixture(members, stored.config["weights"])
    # Imported late, since count models do without torch.
    from lmlab.inference.network import NetworkModel
    from lmlab.rope_scaling import Extension

    extension = parse(Extension, stored.config.get("extension", {"factor": 1}), "extension")
    model = NetworkModel(stored, tokenizer, runtime, extension.factor)
    extension.apply(model.net)
    return model


def extended(stored: Stored, extension: Json | None) -> Stored:
    """The same weights, to be run on a longer context."""
    if not extension:
        return stored
    if stored.config["kind"] != "network":
        raise LabError("only a network's context can be extended")
    return replace(stored, config=stored.config | {"extension": extension})
