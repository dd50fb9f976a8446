"""Bringing the user's texts into a new lab."""

import shutil
from collections import Counter
from collections.abc import Sequence
from os.path import commonpath, normpath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lmlab.core.params import Json, parse
from lmlab.corpus.account import describe
from lmlab.corpus.choosing import included
from lmlab.corpus.gather import gather, write_given
from lmlab.corpus.listing import GIT, LITTER, UNSEEN, Found, survey
from lmlab.corpus.settings import CorpusConfig, Pinned, local_paths
from lmlab.corpus.sources import Sources, sort_out

TEXT = Path("text")


def _in_full(path: Path) -> Path:
    """With no link followed, as a link's own suffix is what tells the format."""
    return Path(normpath(path.absolute()))


def _name(path: Path) -> str:
    """One that the lab will not pass over, as this path was asked for."""
    name = path.name.lstrip(".")
    return f"{name}.txt" if any(map(Path(name).match, UNSEEN + LITTER)) else name


def _copy(files: list[Path], homes: dict[Path, Path], lab: Path) -> None:
    """`homes` says where in the lab each file goes, or a folder above it."""
    for file in map(_in_full, files):
        top = next(each for each in (file, *file.parents) if each in homes)
        copy = lab / homes[top] / file.relative_to(top)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _copy_training(files: list[Path], paths: Sequence[Path], lab: Path, keep_names: bool) -> None:
    """Documents are read in order of name, so number the paths in the order given."""
    homes = {}
    for number, path in enumerate(map(_in_full, paths), 1):
        prefix = f"{number}/" if keep_names else f"{number}-"
        homes[path] = TEXT / (prefix + _name(path) if len(paths) > 1 else _name(path))
    _copy(files, homes, lab)


def _copy_given(files: list[Path], lab: Path, name: str) -> str:
    """Into a folder of its own. Gives the path for the params."""
    while (lab / TEXT / name).exists():
        name += "_"
    top = Path(commonpath([_in_full(file) for file in files]))
    home = TEXT / name / _name(top) if len(files) == 1 else TEXT / name
    _copy(files, {top: home}, lab)
    return home.as_posix()


def _survey(paths: Sequence[Path], include: str | list[str] | None = None) -> Found:
    each = (included(survey(path, outer=GIT), path, include) for path in paths)
    return {file: why for found in each for file, why in found.items()}


def find_texts(paths: Sequence[Path], settings: Json) -> tuple[CorpusConfig, Sources]:
    """The files to read, given the user's paths and further params of `corpus`."""
    settings = {key: str(v) if isinstance(v, Path) else v for key, v in settings.items()}
    config = parse(CorpusConfig, settings, "corpus")
    local = {name: each for name, each in config.given.items() if not isinstance(each, Pinned)}
    given = {name: _survey(local_paths(source)) for name, source in local.items()}
    return config, sort_out(_survey(paths, config.include), given, config)


def add_texts(lab: Path, paths: Sequence[Path], **settings: Any) -> Json:
    """Copy the texts into the lab, say what was read, and give the params that read them."""
    config, sources = find_texts(paths, settings)
    with TemporaryDirectory(dir=lab) as raw:  # a trial, whose errors have the user's own names
        if paths:
            account = describe(sources, gather(sources, config, Path(raw)), Path(raw))
        else:
            write_given(sources, config, Path(raw), Counter())
            account = sources.remarks

    # Globs are matched again in the lab, so under them a file must keep its name.
    _copy_training(sources.train, paths, lab, keep_names=bool(config.include))
    # The lab's own text takes the place of whatever the profile downloads.
    replaced = ["url", "sha256", "valid", "test"] if any((lab / TEXT).glob("[!.]*")) else []
    params = dict.fromkeys(replaced) | config.model_dump(exclude_unset=True)
    for name, files in sources.given.items():
        block: Any = params["others"] if name in config.others else params
        block[name] = _copy_given(files, lab, name)
    for line in account:
        print(line)
    return {"corpus": params}
