"""Which of a folder's files are read, and which are left out."""

from collections import Counter
from pathlib import Path

from pathspec import GitIgnoreSpec

from lmlab.corpus.documents import is_text
from lmlab.corpus.fields import NoTextColumn
from lmlab.corpus.listing import Found
from lmlab.corpus.read import named, plain_name
from lmlab.corpus.roles import usual_splits
from lmlab.corpus.rows import is_named_as_table, read_rows
from lmlab.corpus.settings import ReadOptions


def kept(found: Found) -> list[Path]:
    return [file for file, reason in found.items() if not reason]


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
    tables = filter(is_named_as_table, minor)
    stray = [file for file in tables if not _has_text_column(file, options)]
    return found | dict.fromkeys(stray, "tables with no column of text")


def with_splits(found: Found) -> tuple[Found, dict[str, list[Path]]]:
    """The training files, and any validation and test files that their names give away."""
    if not (splits := usual_splits(kept(found))):
        return found, {}
    given = {file for name in splits if name != "train" for file in splits[name]}
    train = set(splits.pop("train"))
    reasons = {file: "" if file in train else "in none of the splits" for file in kept(found)}
    return {file: why for file, why in (found | reasons).items() if file not in given}, splits


def remarks(found: Found) -> list[str]:
    """What was left out, and why."""
    lines = []
    for reason, count in Counter(filter(None, found.values())).items():
        files = [
            f"{file}/" if file.is_dir() else file for file, why in found.items() if why == reason
        ]
        lines.append(f"Left out {count:,} ({reason}): {named(files)}")
    return lines
