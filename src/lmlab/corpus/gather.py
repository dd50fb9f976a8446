"""The corpus stage's work: from the params to the packed texts in data/raw."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import sha256_of
from lmlab.core.folders import CORPUS, GIVEN
from lmlab.core.params import Json
from lmlab.corpus.copies import originals, share_repeated
from lmlab.corpus.documents import joined, parted, plain_text, table_text
from lmlab.corpus.packed import Packed
from lmlab.corpus.read import (
    MAX_BYTES,
    Undecodable,
    check_size,
    limited,
    plain_name,
    refuse_mixed_encodings,
)
from lmlab.corpus.rows import text_fields
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.sources import Sources
from lmlab.corpus.trimming import within_markers, without_licence, without_nuls

MIN_CHARACTERS, MIN_SCORED = 5_000, 200


def _contents(
    file: Path, sources: Sources, config: CorpusConfig, dropped: Counter[str]
) -> Iterable[str]:
    if sources.is_table(file):
        return table_text(file, config, dropped)
    blocks = without_nuls(plain_text(file, config.encoding), dropped)
    has_markers = config.start is not None or config.end is not None
    return blocks if has_markers else without_licence(blocks, dropped)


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


def refuse_to_replace(folder: Path, config: CorpusConfig) -> None:
    """The stage's folder is written anew, so it must hold nothing of the user's."""
    has_run = (folder / "summary.json").exists()
    ours = [CORPUS.name, GIVEN.name, "summary.json"] if has_run else []
    theirs = sorted(entry for entry in folder.glob("[!.]*") if entry.name not in ours)
    if Path(config.path).resolve().is_relative_to(folder.resolve()):
        theirs.append(Path(config.path))
    if theirs:
        raise LabError(f"the pipeline overwrites {folder}; move {theirs[0]} out of it, as to text/")


def _write_corpus(
    sources: Sources, config: CorpusConfig, path: Path, dropped: Counter[str]
) -> tuple[Packed, int]:
    """The text to train on and split, and how many copies were dropped from it."""
    texts = (
        within_markers(_contents(file, sources, config, dropped), file, config)
        for file in sources.train
    )
    whole = _write(joined(parted(text, config.separator) for text in texts), path)
    if config.keep_copies or len(keep := originals(whole)) == len(whole):
        return whole, 0
    distinct = path.with_suffix(".distinct")
    whole.copy(whole.starts[keep], whole.stops[keep], distinct)
    return Packed.open(distinct.replace(path)), len(whole) - len(keep)


def write_given(sources: Sources, config: CorpusConfig, out: Path, dropped: Counter[str]) -> None:
    """The texts that are scored as they are."""
    written = {}
    for name, files in sources.given.items():
        texts = (_contents(file, sources, config, dropped) for file in files)
        blocks = joined(parted(text, config.separator) for text in texts)
        written[name] = _write(blocks, out / GIVEN.name / f"{name}.txt")
        _require(written[name].characters, MIN_SCORED, f"the {name} text")
    if {"valid", "test"} <= written.keys():
        share = share_repeated(written["test"], written["valid"])
        if share > 0.5:
            raise LabError(
                f"{share:.0%} of the test text is also the validation text, on which settings are "
                "chosen; give another test text, or none"
            )


def gather(sources: Sources, config: CorpusConfig, out: Path) -> Json:
    """Write the corpus and each given text into `out`, and describe the corpus."""
    check_size(sources.files)
    dropped: Counter[str] = Counter()
    with _one_encoding(sources.files, config.encoding):
        if config.field and sources.train and not any(map(sources.is_table, sources.files)):
            text_fields(sources.train[0], config)  # fails, and says why
        corpus, copies = _write_corpus(sources, config, out / CORPUS.name, dropped)
        what = f"{_called(config)}, less its copies," if copies else _called(config)
        _require(corpus.characters, MIN_CHARACTERS, what)
        write_given(sources, config, out, dropped)
    sha256 = sha256_of(corpus.path)
    # The hash stands for where the text came from, so that moving it retrains nothing.
    settings = config.model_dump(include={"field", "separator", "start", "end", "keep_copies"})
    return {
        "characters": corpus.characters,
        "documents": len(corpus),
        "duplicates": copies,
        **+dropped,  # the counts that are not 0
        "sha256": sha256,
        "made_from": {"corpus": settings | {"sha256": sha256}},
    }
