"""Bringing the user's texts into a new lab."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lmlab.core.files import Json
from lmlab.core.params import parse
from lmlab.corpus.documents import CorpusConfig, pack
from lmlab.corpus.listing import NOT_TEXT, list_files


def _copy_texts(paths: Sequence[Path], folder: Path) -> None:
    """Documents are read in order of name, so number them in the order given."""
    for number, path in enumerate(paths, 1):
        name = path.resolve().name.lstrip(".")
        name += ".txt" if any(map(Path(name).match, NOT_TEXT)) else ""  # it was asked for by name
        target = folder / (f"{number}-{name}" if len(paths) > 1 else name)
        for file in list_files(path):
            copy = target / file.relative_to(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def add_texts(lab: Path, paths: Sequence[Path], **settings: Any) -> Json:
    """Copy the texts into the lab, and give the params that read them."""
    config = parse(CorpusConfig, settings, "corpus")
    if paths:  # fail now, on the user's own file names
        pack([file for path in paths for file in list_files(path)], config)
    _copy_texts(paths, lab / "text")
    return {"corpus": config.model_dump()}
