"""From a lab's `corpus` params to the files of each text."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.corpus.choosing import included, kept, readable, remarks, with_splits
from lmlab.corpus.download import fetch
from lmlab.corpus.listing import Found, refuse_inner_projects, survey
from lmlab.corpus.rows import has_field, is_named_as_table
from lmlab.corpus.settings import CorpusConfig, Pinned, ReadOptions, local_paths


@dataclass(frozen=True)
class Sources:
    train: list[Path]
    given: dict[str, list[Path]]  # the texts that are scored as they are, by name
    remarks: list[str]  # on what was left out
    options: ReadOptions

    @property
    def files(self) -> list[Path]:
        return [file for files in (self.train, *self.given.values()) for file in files]

    def is_table(self, file: Path) -> bool:
        """Plain text may lie beside tables, so a field makes a table only of a file with it."""
        return is_named_as_table(file) or has_field(file, self.options)


def sort_out(found: Found, given: dict[str, Found], config: CorpusConfig) -> Sources:
    """Keep what can be read, and keep the given texts out of training."""
    taken = {file.resolve() for each in given.values() for file in each}
    found = {file: why for file, why in found.items() if not taken or file.resolve() not in taken}
    found, by_name = with_splits(readable(found, config))
    # A param outranks a name, but a file that is named as a split is still not trained on.
    spare = [file for name in by_name.keys() & config.given for file in by_name.pop(name)]
    found |= dict.fromkeys(sorted(spare), "named as a split that the params give")
    given = {name: readable(each, config) for name, each in given.items()}
    said = [line for each in (found, *given.values()) for line in remarks(each)]
    files = by_name | {name: kept(each) for name, each in given.items()}
    for name, each in ({"training": found} | given).items():
        if each and not kept(each):
            raise LabError(f"no file is left for the {name} text. {'. '.join(remarks(each))}")
    return Sources(kept(found), files, said, config)


def _below(found: Found, name: str, paths: list[Path], top: Path) -> Found:
    """DVC watches one path, so every text has to be in it."""
    below: Found = {}
    for path in paths:
        if not path.exists():
            raise LabError(f"the {name} text, {path}, does not exist")
        inside = Path(os.path.relpath(path, top))
        if ".." in inside.parts:
            raise LabError(
                f"the {name} text, {path}, is outside corpus.path ({top}), so DVC would miss its "
                "edits; make corpus.path a folder that holds every text"
            )
        below |= {file: why for file, why in found.items() if file.is_relative_to(top / inside)}
    if not below:
        raise LabError(f"the {name} text has no file that is neither hidden nor ignored")
    return below


def locate(config: CorpusConfig, downloads: Path) -> Sources:
    """What has a URL is fetched into `downloads`."""
    top = Path(config.path)
    found = survey(top)
    refuse_inner_projects(top, kept(found))
    given = {}
    for name, source in config.given.items():
        if isinstance(source, Pinned):
            given[name] = {fetch(source.url, source.sha256, downloads / name): ""}
        else:
            given[name] = _below(found, name, local_paths(source), top)
    sources = sort_out(included(found, top, config.include), given, config)
    if not config.url:
        return sources
    if sources.train:
        raise LabError(f"{config.path} holds text and corpus.url is set; set it to null")
    train = fetch(config.url, config.sha256 or "", downloads / "train")
    return replace(sources, train=[train])
