"""From the user's files, or a download, to one packed text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from lmlab.core.arrays import begins_character
from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK, Json
from lmlab.core.params import Config
from lmlab.core.protocol import END_OF_TEXT
from lmlab.corpus.read import read_blocks

MIN_CHARACTERS = 5_000
MAX_BYTES = 1 << 30


class CorpusConfig(Config):
    path: str = "text"  # a file, or a folder of documents
    url: str | None = None
    sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
    encoding: str = "utf-8"
    start: str | None = None  # keep what follows the line that holds this
    end: str | None = None  # keep what precedes the line that holds this

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("a url needs its sha256, so that the text cannot change unnoticed")
        return self


def _document(file: Path, config: CorpusConfig) -> bytes:
    """As UTF-8: in a `str`, one emoji would make every character four bytes."""
    blocks = read_blocks(file, config.encoding, "corpus.encoding")
    text = b"".join(block.encode() for block in blocks)
    if config.start:
        _, found, text = text.partition(config.start.strip("\n").encode())
        if not found:
            raise LabError(f"corpus.start {config.start!r} does not occur in {file}")
        text = text.partition(b"\n")[2]
    if config.end:
        text, found, _ = text.partition(config.end.strip("\n").encode())
        if not found:
            raise LabError(f"corpus.end {config.end!r} does not occur in {file} after the start")
        text = text[: text.rfind(b"\n") + 1]
    return text


def check_size(files: list[Path]) -> None:
    if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise LabError(f"the text has {size:,} bytes; the limit is {MAX_BYTES:,}")


def pack(files: list[Path], config: CorpusConfig) -> tuple[bytes, Json]:
    """The distinct documents, parted by the end-of-text character, and their counts."""
    check_size(files)
    documents = [text for file in files if (text := _document(file, config))]
    distinct = dict.fromkeys(documents)
    text = END_OF_TEXT.encode().join(distinct)
    length = sum(
        int(begins_character(text[at : at + BLOCK]).sum()) for at in range(0, len(text), BLOCK)
    )
    if length < MIN_CHARACTERS:
        text_is = "the text within the markers" if config.start or config.end else "the text"
        raise LabError(f"{text_is} has {length:,} characters; the minimum is {MIN_CHARACTERS:,}")
    duplicates = len(documents) - len(distinct)
    return text, {"characters": length, "documents": len(distinct), "duplicates": duplicates}


def read_text(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """A user's text in blocks, for the commands that score one."""
    check_size([path])
    return read_blocks(path, encoding)
