"""The corpus stage's work: from the params to the packed texts in data/raw."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK, sha256_of
from lmlab.core.folders import CORPUS, GIVEN
from lmlab.core.params import Json
from lmlab.corpus.copies import originals
from lmlab.corpus.documents import contents, joined, parted
from lmlab.corpus.packed import Packed
from lmlab.corpus.read import (
    MAX_BYTES,
    Undecodable,
    check_size,
    limited,
    plain_name,
    refuse_mixed_encodings,
)
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.sources import Sources

MIN_CHARACTERS, MIN_SCORED = 5_000, 200


def _within_markers(blocks: Iterable[str], file: Path, config: CorpusConfig) -> Iterable[str]:
    if not (config.start or config.end):
        return blocks
    text = b"".join(block.encode() for block in blocks)  # in a `str`, one emoji would quadruple it
    start, stop = 0, len(text)
    if config.start:
        if (at := text.find(marker := config.start.strip("\n").encode())) < 0:
            raise LabError(f"corpus.start {config.start!r} does not occur in {file}")
        start = text.find(b"\n", at + len(marker)) + 1 or stop
    if config.end:
        if (at := text.find(config.end.strip("\n").encode(), start)) < 0:
            raise LabError(f"corpus.end {config.end!r} does not occur in {file} after the start")
        stop = text.rfind(b"\n", start, at) + 1
    pieces = (text[at : min(at + BLOCK, stop)] for at in range(start, stop, BLOCK))
    return codecs.iterdecode(pieces, "utf-8")


def _training_text(files: list[Path], config: CorpusConfig) -> Iterator[str]:
    texts = (_within_markers(contents(file, config), file, config) for file in files)
    return joined(parted(text, config.separator) for text in texts)


def _given_text(files: list[Path], config: CorpusConfig) -> Iterator[str]:
    return joined(parted(contents(file, config), config.separator) for file in files)


def _write(blocks: Iterable[str], path: Path) -> Packed:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.writelines(limited(map(str.encode, blocks), MAX_BYTES, "the text"))
    return Packed.open(path)


@contextmanager
def _one_encoding(files: list[Path], encoding: str) -> Iterator[None]:
    """Under UTF-8, a mixture shows itself by an error. Under another encoding, it may not."""
    files = [file for file in files if plain_name(file).suffix != ".parquet"]
    if encoding != "utf-8":
        refuse_mixed_encodings(files)
    try:
        yield
    except Undecodable:
        refuse_mixed_encodings(files)
        raise


def _require(characters: int, minimum: int, what: str) -> None:
    if characters < minimum:
        raise LabError(f"{what} has {characters:,} characters; the minimum is {minimum:,}")


def _called(config: CorpusConfig) -> str:
    return "the text within the markers" if config.start or config.end else "the text"


def try_reading(sources: Sources, config: CorpusConfig, needs_training: bool) -> None:
    """Fail where `gather` would fail to read the files, but write nothing."""
    check_size(sources.files)
    with _one_encoding(sources.files, config.encoding):
        characters = sum(map(len, _training_text(sources.train, config)))
        _require(characters, MIN_CHARACTERS if needs_training else 0, _called(config))
        for name, files in sources.given.items():
            _require(sum(map(len, _given_text(files, config))), MIN_SCORED, f"the {name} text")


def refuse_to_replace(folder: Path, config: CorpusConfig) -> None:
    """The stage's folder is written anew, so it must hold nothing of the user's."""
    has_run = (folder / "summary.json").exists()
    ours = [CORPUS.name, GIVEN.name, "summary.json"] if has_run else []
    theirs = sorted(entry for entry in folder.glob("[!.]*") if entry.name not in ours)
    if Path(config.path).resolve().is_relative_to(folder.resolve()):
        theirs.append(Path(config.path))
    if theirs:
        raise LabError(f"the pipeline overwrites {folder}; move {theirs[0]} out of it, as to text/")


def _corpus(files: list[Path], config: CorpusConfig, path: Path) -> tuple[Packed, int]:
    """The text to train on and split, and how many copies were dropped from it."""
    whole = _write(_training_text(files, config), path)
    if config.keep_copies or len(keep := originals(whole)) == len(whole):
        return whole, 0
    distinct = path.with_suffix(".distinct")
    whole.copy(whole.starts[keep], whole.stops[keep], distinct)
    return Packed.open(distinct.replace(path)), len(whole) - len(keep)


def gather(sources: Sources, config: CorpusConfig, out: Path) -> Json:
    """Write the corpus and each given text into `out`, and describe the corpus."""
    check_size(sources.files)
    with _one_encoding(sources.files, config.encoding):
        corpus, copies = _corpus(sources.train, config, out / CORPUS.name)
        what = f"{_called(config)}, less its copies," if copies else _called(config)
        _require(corpus.characters, MIN_CHARACTERS, what)
        for name, files in sources.given.items():
            given = _write(_given_text(files, config), out / GIVEN.name / f"{name}.txt")
            _require(given.characters, MIN_SCORED, f"the {name} text")
    sha256 = sha256_of(corpus.path)
    # The hash stands for where the text came from, so that moving it retrains nothing.
    settings = config.model_dump(include={"field", "separator", "start", "end", "keep_copies"})
    return {
        "characters": corpus.characters,
        "documents": len(corpus),
        "duplicates": copies,
        "sha256": sha256,
        "made_from": {"corpus": settings | {"sha256": sha256}},
    }
