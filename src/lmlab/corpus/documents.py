"""From the user's files, or a download, to one packed text."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from lmlab.core.errors import LabError
from lmlab.core.files import Json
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


def list_files(path: Path) -> list[Path]:
    """The file at `path`, or the files below it in order of name. Hidden ones are left out."""
    if not path.exists():
        raise LabError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(f for f in found if not any(p[0] == "." for p in f.relative_to(path).parts))


def between_markers(text: str, config: CorpusConfig, file: Path) -> str:
    if config.start:
        _, found, rest = text.partition(config.start)
        if not found:
            raise LabError(f"corpus.start {config.start!r} does not occur in {file}")
        text = rest.partition("\n")[2]
    if config.end:
        head, found, _ = text.partition(config.end)
        if not found:
            raise LabError(f"corpus.end {config.end!r} does not occur in {file} after the start")
        text = head[: head.rfind("\n") + 1]
    return text


def check_size(files: list[Path]) -> None:
    if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise LabError(f"the text has {size:,} bytes; the limit is {MAX_BYTES:,}")


def pack(files: list[Path], config: CorpusConfig) -> tuple[str, Json]:
    """The distinct documents, parted by the end-of-text character, and how many there were."""
    check_size(files)
    texts = (
        between_markers(
            "".join(read_blocks(file, config.encoding, "corpus.encoding")), config, file
        )
        for file in files
    )
    documents = [text for text in texts if text]
    distinct = dict.fromkeys(documents)
    text = END_OF_TEXT.join(distinct)
    if len(text) < MIN_CHARACTERS:
        raise LabError(f"the text has {len(text):,} characters; the minimum is {MIN_CHARACTERS:,}")
    return text, {"documents": len(distinct), "duplicates": len(documents) - len(distinct)}
