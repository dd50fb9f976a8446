"""From saved data to a model that predicts."""

from dataclasses import replace

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Runtime
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import SavedModel
from lmlab.models.mixture import Mixture, members_of
from lmlab.ngram.model import NgramModel
from lmlab.tokenizers.registry import tokenizer_of
lazy from lmlab.models.network import NetworkModel


def build(saved: SavedModel, runtime: Runtime) -> LanguageModel:
    tokenizer, primer = tokenizer_of(saved), saved.config["primer"]
    if not 0 <= primer < len(tokenizer.pieces):
        raise LabError(f"the primer, {primer}, is not a token of this model")
    match saved.config["kind"]:
        case "ngram":
            return NgramModel(saved.arrays, tokenizer, primer)
        case "network":
            return NetworkModel(saved, tokenizer, runtime)
        case "mixture":
            members = [build(member, runtime) for member in members_of(saved)]
            return Mixture(members, saved.config["weights"])


def extended(saved: SavedModel, extension: Json | None) -> SavedModel:
    """The same weights, to be run on a longer context."""
    if not extension:
        return saved
    if saved.config["kind"] != "network":
        raise LabError("only a network's context can be extended")
    return replace(saved, config=saved.config | {"extension": extension})
