"""Which of a folder's files are read, and which of them are splits that came with the corpus."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from lmlab.corpus.documents import is_text
from lmlab.corpus.listing import Found
from lmlab.corpus.read import named, plain_name
from lmlab.corpus.rows import NoTextColumn, is_table, read_rows
from lmlab.corpus.settings import ReadOptions

SPLIT_NAMES = {
    "train": ("train", "training"),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test", "testing"),
}
_SPLIT_OF = {word: split for split, words in SPLIT_NAMES.items() for word in words}


def kept(found: Found) -> list[Path]:
    return [file for file, reason in found.items() if not reason]


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def included(found: Found, folder: Path, include: str | list[str] | None) -> Found:
    """Globs are as in .gitignore, but may match at any depth."""
    if not include:
        return found
    globs = [include] if isinstance(include, str) else include
    spec = GitIgnoreSpec.from_lines(f"**/{glob.removeprefix('./')}" for glob in globs)
    top = folder if folder.is_dir() else folder.parent
    rest = [file for file in kept(found) if not spec.match_file(file.relative_to(top))]
    return found | dict.fromkeys(rest, "not in corpus.include")


def _has_text_column(table: Path, options: ReadOptions) -> bool:
    try:
        next(read_rows(table, options), None)
    except NoTextColumn:
        return False
    return True


def readable(found: Found, options: ReadOptions) -> Found:
    """Leaves out what is not text, and stray tables such as an index of the chapters."""
    binary = [file for file in kept(found) if not is_text(file, options.encoding)]
    found = found | dict.fromkeys(binary, "not text")
    sizes: Counter[str] = Counter()
    for file in kept(found):
        sizes[plain_name(file).suffix] += file.stat().st_size
    # Where a kind of table is most of the corpus, the user has to name the column.
    minor = [file for file in kept(found) if sizes[plain_name(file).suffix] < sizes.total() / 2]
    stray = [file for file in minor if is_table(file) and not _has_text_column(file, options)]
    return found | dict.fromkeys(stray, "tables with no column of text")


def usual_splits(files: list[Path]) -> dict[str, list[Path]]:
    """Files such as ptb.train.txt and ptb.test.txt, or train/ and dev/, by their split.

    They must be most of the text: a project with a train.py and a test.py is no dataset.
    """
    places: defaultdict[tuple[str, ...], dict[Path, str]] = defaultdict(dict)
    for file in files:
        words = re.findall("[a-z]+", file.as_posix().lower())
        for at, word in enumerate(words):
            if word in _SPLIT_OF:  # splits belong together if their names begin alike
                places[tuple(words[:at])][file] = _SPLIT_OF[word]
    split_of: dict[Path, str] = {}
    for place in places.values():
        if "train" in place.values() and len(set(place.values())) > 1:
            split_of |= place
    if _size(split_of) <= 0.8 * _size(files):
        return {}
    splits = {name: [file for file in files if split_of.get(file) == name] for name in SPLIT_NAMES}
    return {name: members for name, members in splits.items() if members}


def with_splits(found: Found) -> tuple[Found, dict[str, list[Path]]]:
    """The training files, and any validation and test files that their names give away."""
    if not (splits := usual_splits(kept(found))):
        return found, {}
    given = {file for name in splits if name != "train" for file in splits[name]}
    train = set(splits.pop("train"))
    reasons = {file: "" if file in train else "in none of the splits" for file in kept(found)}
    return {file: why for file, why in (found | reasons).items() if file not in given}, splits


def remarks(found: Found, splits: dict[str, list[Path]]) -> list[str]:
    """What the user should know of the choice."""
    lines = [
        f"The {name} text, going by its name: {named(files)}" for name, files in splits.items()
    ]
    for reason, count in Counter(filter(None, found.values())).items():
        files = [
            f"{file}/" if file.is_dir() else file for file, why in found.items() if why == reason
        ]
        lines.append(f"Left out {count:,} ({reason}): {named(files)}")
    return lines
