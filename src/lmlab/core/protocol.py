"""What scoring and sampling know of a model, be it a count table, a network or a mixture."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lmlab.core.files import Json

Tokens = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

# Parts packed documents. A corpus that holds it is refused as binary, so it is never ambiguous.
END_OF_TEXT = "\0"
WRITTEN_END = "<|endoftext|>"  # how files and samples spell it


class Tokenizer(Protocol):
    pieces: list[bytes]  # the UTF-8 bytes of each token

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        """The tokens of one text that arrives in blocks, however it was cut."""

    def to_json(self) -> Json:
        """The contents of a Hugging Face tokenizer.json."""


class State(Protocol):
    """What a model keeps of the tokens it has read, one row per sequence."""

    @property
    def nbytes(self) -> int: ...

    def select(self, rows: Tokens) -> None:
        """Keep these rows, in this order, repeats included."""


class LanguageModel(Protocol):
    tokenizer: Tokenizer
    primer: int  # the token that stands before a text
    context: int | None  # the most tokens it can read, if there is a limit

    def start(self) -> State:
        """The state before any token."""

    def predict(self, tokens: Tokens, state: Any = None, last: int | None = None) -> Floats:
        """Next-token log-probabilities (rows, last, vocabulary) after each of the `last` tokens.

        `tokens` (rows, length) follow those in `state`, which is advanced past them.
        """
