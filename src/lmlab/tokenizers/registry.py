"""Tokenizers by their kind, from params and from tokenizer.json."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated

from lmlab.core.errors import LabError
from lmlab.core.params import Config, Json
from lmlab.core.protocol import Tokenizer
from lmlab.core.registry import any_subclass, subclasses
from lmlab.core.saved import SavedModel


class TokenizerConfig(Config):
    """An entry under `tokenizers`. A subclass in this package adds a `kind`."""

    @abstractmethod
    def build(self, train: Path, alphabet: str) -> Tokenizer:
        """From the training text, and the characters of all the texts."""


type AnyTokenizer = Annotated[TokenizerConfig, any_subclass("lmlab.tokenizers", "kind")]


def from_json(kind: str, contents: Json) -> Tokenizer:
    classes = {each.kind: each for each in subclasses(Tokenizer, "lmlab.tokenizers")}
    if kind not in classes:
        raise LabError(f"the tokenizer's kind is {kind}, which is not one of {', '.join(classes)}")
    return classes[kind].from_json(contents)


def tokenizer_of(model: SavedModel) -> Tokenizer:
    return from_json(model.config["tokenizer_kind"], model.tokenizer)
