"""The `corpus` block of params.yaml."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from lmlab.core.params import Config

Sha256 = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]
TextName = Annotated[str, Field(pattern="^[A-Za-z][A-Za-z0-9_-]*$")]  # it becomes a file's name


class Pinned(Config):
    url: str
    sha256: Sha256


Source = str | Annotated[list[str], Field(min_length=1)] | Pinned  # files or folders, or a download


def local_paths(source: str | list[str]) -> list[Path]:
    return [Path(source)] if isinstance(source, str) else [Path(each) for each in source]


class ReadOptions(Config):
    """How a file becomes documents."""

    encoding: str = "utf-8"
    field: str | list[str] | None = None  # where a table's text is; it makes any file a table
    separator: str | None = None  # parts documents, as <|endoftext|> does; "" lets neither


class StoredOptions(ReadOptions):
    """With the field that a model was trained on, which applies only to files named as tables."""


class CorpusConfig(ReadOptions):
    path: str = "text"  # a file, or a folder of them
    url: str | None = None
    sha256: Sha256 | None = None
    include: str | list[str] | None = None  # globs that choose among a folder's files
    start: str | None = None  # keep what follows the line that holds this
    end: str | None = None  # keep what precedes the line that holds this
    keep_copies: bool = False
    valid: Source | None = None
    test: Source | None = None
    others: dict[TextName, Source] = {}  # further texts to score every model on

    @property
    def given(self) -> dict[str, Source]:
        """The texts that are scored as they are, by name."""
        splits = {"valid": self.valid, "test": self.test}
        return {name: source for name, source in splits.items() if source} | self.others

    @field_validator("others")
    @classmethod
    def _no_split_among(cls, others: dict[str, Source]) -> dict[str, Source]:
        if taken := {"train", "valid", "test"} & {name.lower() for name in others}:
            raise ValueError(f"{min(taken)} is the name of a split; choose another")
        return others

    def check(self) -> None:
        if self.url and not self.sha256:
            raise ValueError("a url needs its sha256, so that the text cannot change unnoticed")
        for name, source in self.given.items():
            if isinstance(source, str) and "://" in source:
                raise ValueError(f"{name} needs its hash: write {{url: {source}, sha256: ...}}")
