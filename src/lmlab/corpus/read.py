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
MAX_ROW = 1 << 28  # characters
MAX_NAMED = 20
# How files begin that no encoding would turn into text, and what to do with them.
DISGUISES = {
    b"\x1f\x8b": "gzip data; add .gz to its name",
    b"BZh91AY": "bzip2 data; add .bz2 to its name",
    b"\xfd7zXZ": "xz data; add .xz to its name",
    b"\x28\xb5\x2f\xfd": "Zstandard data; add .zst to its name",
    b"\x04\x22\x4d\x18": "LZ4 data; add .lz4 to its name",
    b"PAR1\x15": "a Parquet table; add .parquet to its name",
    b"PK\x03\x04": "a zip archive, or a Word or Excel file; unpack it, or save it as text or CSV",
    b"%PDF-": "a PDF; convert it to text",
}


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


def named(items: Sequence[object], most: int = MAX_NAMED) -> str:
    """A list for a message of one line."""
    names = [str(item) if str(item).isprintable() else repr(str(item)) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def opening(text: str, length: int = 60) -> str:
    """The start of a text, quoted so that it is safe to print."""
    return repr(text[:length]) + ("..." if len(text) > length else "")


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
def rereadable(path: Path) -> Iterator[Path]:
    """The file itself, or a copy of what a pipe holds."""
    if path.is_file():
        check_size([path])
        yield path
        return
    with path.open("rb") as pipe:
        blocks = limited(iter(lambda: pipe.read(BLOCK), b""), MAX_PIPED, f"the pipe {path}")
        with TemporaryDirectory() as folder:  # the copy needs a name, which tells its format
            with Path(folder, path.name).open("wb") as copy:
                copy.writelines(blocks)
            yield Path(folder, path.name)


def check_encoding(encoding: str) -> None:
    try:
        "text".encode(encoding)
    except LookupError, UnicodeError:
        raise LabError(f"corpus.encoding: {encoding!r} is not a known text encoding") from None


def refuse_disguised(path: Path, start: bytes) -> None:
    for magic, advice in DISGUISES.items():
        if start.startswith(magic):
            raise LabError(f"{path} is not a text file but {advice}")


def read_blocks(path: Path, encoding: str, translate: bool = True) -> Iterator[str]:
    """A file in blocks, less any byte-order mark. To `translate` makes every line end a newline."""
    check_encoding(encoding)
    decoder = IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate)
    read = 0
    try:
        for block in byte_blocks(path):
            if not read:
                refuse_disguised(path, block)
            mark = "" if read else "\ufeff"
            read += len(block)
            yield decoder.decode(block).removeprefix(mark)
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        at = read - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
        raise Undecodable(f"{path} is not {encoding} at byte offset {at}") from None


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def whole_lines(path: Path, encoding: str, translate: bool = True) -> Iterator[str]:
    """The file in blocks that end where a line does."""
    held: list[str] = []
    for block in read_blocks(path, encoding, translate):
        if end := max(block.rfind("\n"), block.rfind("\r")) + 1:
            yield "".join([*held, block[:end]])
            held.clear()
        held.append(block[end:])
        if sum(map(len, held)) > MAX_ROW:
            raise LabError(f"{path} has a row past the limit of {MAX_ROW:,} characters")
    yield "".join(held)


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


def first_text(path: Path, encoding: str) -> str:
    """How a file starts, as far as it can be decoded."""
    check_encoding(encoding)
    return head(path).decode(encoding, "replace").removeprefix("\ufeff")
