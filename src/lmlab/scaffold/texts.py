"""Bringing the user's texts into a new lab."""

import shutil
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path
from typing import Any

from lmlab.core.files import Json
from lmlab.core.params import parse
from lmlab.corpus.choosing import included
from lmlab.corpus.gather import try_reading
from lmlab.corpus.listing import GIT, LITTER, UNSEEN, Found, survey
from lmlab.corpus.settings import CorpusConfig, Pinned, local_paths
from lmlab.corpus.sources import Sources, sort_out

TEXT = Path("text")


def _places(
    paths: Sequence[Path], files: list[Path], folder: Path, nested: bool
) -> dict[Path, Path]:
    """Where each file goes. Documents are read in order of name, so number the paths given."""
    places: dict[Path, Path] = {}
    for number, path in enumerate(paths, 1):
        name = path.resolve().name.lstrip(".")
        name += ".txt" * any(map(Path(name).match, UNSEEN + LITTER))  # it was asked for by name
        name = f"{number}{'/' if nested else '-'}{name}" if len(paths) > 1 else name
        inside = (file for file in files if file.is_relative_to(path))
        places |= {file: folder / name / file.relative_to(path) for file in inside}
    return places


def _free_folder(lab: Path, name: str) -> Path:
    while (lab / TEXT / name).exists():
        name += "_"
    return TEXT / name


def _copy(places: dict[Path, Path], lab: Path) -> None:
    for file, place in places.items():
        (lab / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, lab / place)


def _copy_given(files: list[Path], lab: Path, name: str) -> str:
    """Into a folder of its own. Gives the path for the params."""
    folder = _free_folder(lab, name)
    top = Path(commonpath([file.absolute() for file in files]))
    places = _places([top], [file.absolute() for file in files], folder, nested=False)
    _copy(places, lab)
    return (places[top] if len(files) == 1 else folder).as_posix()


def _survey(paths: Sequence[Path], include: str | list[str] | None = None) -> Found:
    each = (included(survey(path, outer=GIT), path, include) for path in paths)
    return {file: why for found in each for file, why in found.items()}


def find_texts(paths: Sequence[Path], settings: Json) -> tuple[CorpusConfig, Sources]:
    """The files to read, given the user's paths and further params of `corpus`."""
    settings = {key: str(v) if isinstance(v, Path) else v for key, v in settings.items()}
    config: CorpusConfig = parse(CorpusConfig, settings, "corpus")
    local = {name: each for name, each in config.given.items() if not isinstance(each, Pinned)}
    given = {name: _survey(local_paths(source)) for name, source in local.items()}
    return config, sort_out(_survey(paths, config.include), given, config)


def add_texts(lab: Path, paths: Sequence[Path], **settings: Any) -> Json:
    """Copy the texts into the lab, say what was left out, and give the params that read them."""
    config, sources = find_texts(paths, settings)
    try_reading(sources, config, needs_training=bool(paths))  # now, under the user's own names

    # Globs are matched again in the lab, so under them a file must keep its name.
    _copy(_places(paths, sources.train, TEXT, nested=bool(config.include)), lab)
    # The lab's own text takes the place of whatever the profile downloads.
    replaced = ["url", "sha256", "valid", "test"] if any((lab / TEXT).glob("[!.]*")) else []
    params = dict.fromkeys(replaced) | config.model_dump(exclude_unset=True)
    for name, files in sources.given.items():
        block: Any = params["others"] if name in config.others else params
        block[name] = _copy_given(files, lab, name)
    for remark in sources.remarks:
        print(remark)
    return {"corpus": params}
