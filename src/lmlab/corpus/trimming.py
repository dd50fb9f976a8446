"""Cutting from a file what is not its text."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.core.protocol import END_OF_TEXT
from lmlab.corpus.settings import CorpusConfig

BOOK_START = re.compile(r"^\*\*\* ?START OF TH\w+ PROJECT GUTENBERG[^*]{0,300}\*\*\*.*\n", re.M)
BOOK_END = re.compile(r"^(\*\*\* ?END OF TH\w+ PROJECT GUTENBERG|End of (the )?Project Gut)", re.M)
MAX_PREAMBLE = 20_000  # characters


def without_nuls(blocks: Iterable[str], dropped: Counter[str]) -> Iterator[str]:
    """A stray one would end the document."""
    for block in blocks:
        dropped["nul_characters"] += block.count(END_OF_TEXT)
        yield block.replace(END_OF_TEXT, "")


def without_licence(blocks: Iterator[str], dropped: Counter[str]) -> Iterator[str]:
    """A Project Gutenberg file's books, less the preamble and licence around each."""
    first = next(blocks, "")
    if not BOOK_START.search(first, 0, MAX_PREAMBLE):
        yield from chain([first], blocks)
        return
    text = "".join([first, *blocks])
    books = [BOOK_END.split(part, 1)[0] for part in BOOK_START.split(text)[1:]]
    dropped["licence_characters"] += len(text) - sum(map(len, books))
    yield END_OF_TEXT.join(books)


def within_markers(blocks: Iterable[str], file: Path, config: CorpusConfig) -> Iterable[str]:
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
