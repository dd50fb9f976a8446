"""From files to one stream of text, in which an end-of-text character parts the documents.

Each step takes blocks of text and gives blocks of text, so no file is ever held whole.
"""

import codecs
import mimetypes
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.protocol import END_OF_TEXT, WRITTEN_END
from lmlab.corpus.read import (
    Undecodable,
    first_text,
    head,
    plain_name,
    read_blocks,
    refuse_disguised,
    with_newlines,
)
from lmlab.corpus.rows import is_named_as_table, is_table, read_rows
from lmlab.corpus.settings import ReadOptions

# NULs as binary files and UTF-16 have them. One alone may be a slip, or the end of a document.
BINARY = re.compile("\0(?:[\0-\x08]|(?:[\x01-\x7f]\0){3})")
MEDIA = ("image/", "audio/", "video/", "font/", "application/pdf")
_types = cache(mimetypes.MimeTypes)  # Python's own table, which is the same on every machine


def is_text(path: Path, encoding: str) -> bool:
    """By its suffix, or else by its first NULs. It may still be in the wrong encoding."""
    kind = _types().guess_type(f"file{plain_name(path).suffix}")[0] or ""
    if is_named_as_table(path) or kind.startswith("text/"):
        return True
    if kind.startswith(MEDIA):
        return False
    start = first_text(path, encoding)
    if "\0" not in start or head(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    return not (BINARY.search(start) or "\ufffd" in start[:-1])


def plain_text(path: Path, encoding: str) -> Iterator[str]:
    if not is_text(path, encoding):
        refuse_disguised(path, head(path))
        raise LabError(f"{path} is not a text file or a table; unpack or convert it first")
    offset = 0
    for block in read_blocks(path, encoding):
        if "\0" in block and (nul := BINARY.search(block)):
            raise Undecodable(f"{path} has a NUL at character offset {offset + nul.start()}")
        yield block
        offset += len(block)


def table_text(path: Path, options: ReadOptions, dropped: Counter[str]) -> Iterator[str]:
    done = 0
    for rows in read_rows(path, options):
        texts = [text or "" for text in rows]
        block = END_OF_TEXT.join([*texts, ""])
        if block.count(END_OF_TEXT) > len(texts):
            row = next(n for n, text in enumerate(texts, done + 1) if END_OF_TEXT in text)
            raise LabError(f"{path}, row {row}: the text holds a NUL character; remove it")
        dropped["empty_rows"] += texts.count("")
        yield with_newlines(block)
        done += len(texts)


def _ended_at(mark: str, blocks: Iterable[str]) -> Iterator[str]:
    held = ""  # may be the start of a mark that the next block completes
    for block in blocks:
        text = (held + block).replace(mark, END_OF_TEXT)
        sure = max(len(text) - len(mark) + 1, 0)
        yield text[:sure]
        held = text[sure:]
    yield held


def marks(separator: str | None) -> list[str]:
    """What parts documents."""
    if separator is None:
        return [WRITTEN_END]
    typed = separator.replace(r"\n", "\n").replace(r"\t", "\t")  # as a shell hands them on
    return [WRITTEN_END, typed] if typed else []


def parted(blocks: Iterable[str], separator: str | None) -> Iterable[str]:
    """With each separator as an end of text. One that has a line to itself takes the line along."""
    for mark in marks(separator):
        for form in (f"\n{mark}\n", f"{mark}\n", mark):
            blocks = _ended_at(form, blocks)
    return blocks


def joined(texts: Iterable[Iterable[str]]) -> Iterator[str]:
    """Several texts as one, with an end of text between documents and no document empty."""
    begun = ended = False
    for block in chain.from_iterable(chain(text, [END_OF_TEXT]) for text in texts):
        ended |= block.startswith(END_OF_TEXT)
        if body := END_OF_TEXT.join(filter(None, block.split(END_OF_TEXT))):
            yield END_OF_TEXT + body if begun and ended else body
            begun, ended = True, block.endswith(END_OF_TEXT)


def read_text(path: Path, options: ReadOptions) -> Iterator[str]:
    """A file to score. It may come from data/splits, where a NUL parts the documents."""
    if is_table(path, options):
        blocks = table_text(path, options, Counter())
    else:
        blocks = plain_text(path, options.encoding)
    return joined([parted(blocks, options.separator)])
