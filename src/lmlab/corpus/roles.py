"""Which files are splits that came with the corpus, going by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple

from lmlab.core.errors import LabError
from lmlab.corpus.read import named, plain_name
from lmlab.corpus.rows import FORMATS

SPLIT_WORD = re.compile(
    "(?<![a-z])(?:(?P<train>train(ing)?)|(?P<valid>val(id(ation)?)?|dev)|(?P<test>test(ing)?)"
    "|(?P<either>eval(uation)?|(held|hold)[-_]?out))(?:set|data)?(?![a-z])"
)
DATA = (*FORMATS, ".txt", ".tokens", ".raw", "")  # suffixes of data sets, and not of programs


class Role(NamedTuple):
    split: str
    stem: str  # the letters of the name but for that word, which a corpus's splits share


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _roles_in(path: Path) -> list[Role]:
    """Outermost first, so that a folder's name outranks a file's."""
    found = []
    parts = [part.lower() for part in path.parts]
    for depth, part in enumerate(parts):
        for word in SPLIT_WORD.finditer(part):
            rest = "".join([*parts[:depth], part[: word.start()], part[word.end() :]])
            found.append(Role(str(word.lastgroup), re.sub("[^a-z]", "", rest)))
    return found


def _top(files: Iterable[Path]) -> Path:
    return Path(commonpath(file.absolute().parent for file in files))


def _roles(files: Iterable[Path], top: Path) -> dict[Path, Role]:
    """Of the files that have one, by their paths below `top`."""
    each = {file: _roles_in(file.absolute().relative_to(top)) for file in files}
    each = {file: roles for file, roles in each.items() if roles}
    # A word that they all begin with is part of the corpus's name, as in dev-blog.train.txt.
    firsts = {roles[0].split for roles in each.values()}
    skipped = int(len(firsts) == 1 and all(len(roles) > 1 for roles in each.values()))
    return {file: roles[skipped] for file, roles in each.items()}


def _are_twins(roles: dict[Path, Role]) -> bool:
    """Whether two splits have data whose names differ in that word alone."""
    splits = defaultdict(set)
    for file, role in roles.items():
        if plain_name(file).suffix in DATA:
            splits[role.stem].add(role.split)
    return any(len(each) > 1 for each in splits.values())


def usual_splits(files: list[Path]) -> dict[str, list[Path]]:
    """Files such as ptb.train.txt and ptb.test.txt, or train/ and dev/, by their split.

    They must be most of the text: a project with a train.py and a test.py is no data set.
    """
    if not (files and (marked := _roles(files, _top(files)))):
        return {}
    roles = _roles(marked, top := _top(marked))
    splits = defaultdict(list)
    for file, role in roles.items():
        splits[role.split].append(file)
    twins = _are_twins(roles)
    all_training = "train" in top.parts and not twins  # as with train/test-drive.txt
    if len(splits) < 2 or all_training:
        return {}
    if "train" in splits and _size(roles) > 0.8 * _size(files):
        either = splits.pop("either", [])
        free = [name for name in ("valid", "test") if name not in splits]
        return splits | {free[0]: either} if either and free else splits
    if twins:
        held_out = [file for file, role in roles.items() if role.split != "train"]
        unclear = [file for file in files if file not in roles] or held_out
        raise LabError(
            f"the names of {named(held_out)} suggest held-out text, but the role of "
            f"{named(unclear)} is unclear; name the held-out files with --valid and --test to "
            "train on all others, or choose files with --include (in a lab, the params of `corpus`)"
        )
    return {}


def named_as_held_out(files: list[Path]) -> list[Path]:
    """Such as a test.txt that has no train.txt beside it."""
    stems = {file: plain_name(file).stem for file in files if plain_name(file).suffix in DATA}
    words = {file: SPLIT_WORD.fullmatch(stem) for file, stem in stems.items()}
    return [file for file, word in words.items() if word and not word["train"]]
