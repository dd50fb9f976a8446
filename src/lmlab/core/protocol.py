"""What scoring and sampling know of a model, be it a count table, a network or a mixture."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from lmlab.core.params import Json

type Tokens = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]

# Parts packed documents. A corpus that holds it is refused as binary, so it is never ambiguous.
END_OF_TEXT = "\0"
WRITTEN_END = "<|endoftext|>"  # how files and samples spell it


class Tokenizer(Protocol):
    kind: ClassVar[str]  # as a model's config.json names it
    pieces: list[bytes]  # the UTF-8 bytes of each token

    def encode(self, blocks: Iterable[str]) -> Iterator[Tokens]:
        """The tokens of one text that arrives in blocks, however it was cut."""

    def to_json(self) -> Json:
        """The contents of a Hugging Face tokenizer.json."""

    @classmethod
    def from_json(cls, contents: Json) -> Self: ...


def eos_token(tokenizer: Tokenizer) -> int | None:
    """The token that parts documents, if there is one."""
    piece = END_OF_TEXT.encode()
    return tokenizer.pieces.index(piece) if piece in tokenizer.pieces else None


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
