"""From a file's bytes to text, however it was compressed or encoded."""

import codecs
import lzma
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import IncrementalNewlineDecoder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import pyarrow as pa

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
MAX_BYTES = 4 << 30  # of a text, both as it is stored and unpacked
MAX_PIPED = 1 << 30  # bytes; few enough that an endless pipe is refused in seconds
MAX_NAMED = 20


class Undecodable(LabError):
    def __init__(self, fault: str) -> None:
        super().__init__(
            f"{fault}; if it is text, set corpus.encoding or --encoding to its encoding, "
            "such as cp1252 or utf-16"
        )


def plain_name(path: Path) -> Path:
    """The name in lower case, less the suffix of its compression."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in COMPRESSIONS else name


def named(items: Sequence[object]) -> str:
    """A list for a message of one line."""
    names = [str(item) if str(item).isprintable() else repr(str(item)) for item in items]
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def open_bytes(path: Path) -> IO[bytes]:
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression == "xz":  # the one that pyarrow lacks
        return lzma.open(path)
    return pa.input_stream(path, compression)


def byte_blocks(path: Path, size: int = BLOCK) -> Iterator[bytes]:
    with open_bytes(path) as file:
        try:
            yield from limited(iter(lambda: file.read(size), b""), MAX_BYTES, f"{path}, unpacked,")
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise LabError(f"cannot read {path}: {error}") from None


def limited(blocks: Iterable[bytes], limit: int, what: str) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        if (size := size + len(block)) > limit:
            raise LabError(f"{what} is past the limit of {limit:,} bytes")
        yield block


def check_size(files: Iterable[Path]) -> None:
    if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise LabError(f"the text has {size:,} bytes; the limit is {MAX_BYTES:,}")


@contextmanager
def saved(blocks: Iterable[bytes], name: str) -> Iterator[Path]:
    """A temporary file of these bytes."""
    with TemporaryDirectory() as folder:
        with Path(folder, name).open("wb") as file:
            file.writelines(blocks)
        yield Path(folder, name)


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """The file itself, or a copy of what a pipe holds."""
    if path.is_file():
        check_size([path])
        yield path
        return
    with path.open("rb") as pipe:
        blocks = limited(iter(lambda: pipe.read(BLOCK), b""), MAX_PIPED, f"the pipe {path}")
        with saved(blocks, path.name) as copy:
            yield copy


def check_encoding(encoding: str) -> None:
    try:
        "text".encode(encoding)
    except LookupError, UnicodeError:
        raise LabError(f"corpus.encoding: {encoding!r} is not a known text encoding") from None


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """A file in blocks, less any byte-order mark, with every line end as a newline."""
    check_encoding(encoding)
    decoder = IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    read = 0
    try:
        for block in byte_blocks(path):
            mark = "" if read else "\ufeff"
            read += len(block)
            yield decoder.decode(block).removeprefix(mark)
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        at = read - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
        raise Undecodable(f"{path} is not {encoding} at byte offset {at}") from None


def refuse_mixed_encodings(files: Iterable[Path]) -> None:
    """No one setting suits them: an encoding such as cp1252 reads UTF-8 too, as nonsense."""
    utf8, other = [], []
    for file in files:
        try:
            beyond_ascii = sum(not block.isascii() for block in read_blocks(file, "utf-8"))
            if beyond_ascii or head(file).startswith(codecs.BOM_UTF8):
                utf8.append(file)
        except Undecodable:
            other.append(file)
    if utf8 and other:
        raise LabError(
            f"the files have different encodings. UTF-8: {named(utf8)}. Not UTF-8: {named(other)}. "
            "Save them all as UTF-8, and leave corpus.encoding at utf-8"
        )


def head(path: Path) -> bytes:
    return next(byte_blocks(path, 8192), b"")
