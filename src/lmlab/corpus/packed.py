"""A text that the pipeline wrote: UTF-8, with an end-of-text character between documents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import numpy as np

from lmlab.core.arrays import begins_character
from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.core.protocol import END_OF_TEXT, Tokens

END = END_OF_TEXT.encode()
MAX_DOCUMENTS = 20_000_000


def blocks_of(path: Path, start: int = 0, size: int = BLOCK) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        yield from iter(lambda: file.read(size), b"")


def digests(blocks: Iterable[bytes], salt: bytes = b"") -> Tokens:
    """A 64-bit hash of each document."""
    found, fresh = bytearray(), blake2b(salt, digest_size=8)
    current = fresh.copy()
    for block in blocks:
        *ended, rest = block.split(END)
        for piece in ended:
            current.update(piece)
            found += current.digest()
            current = fresh.copy()
        current.update(rest)
    return np.frombuffer(found + current.digest(), "<u8")


@dataclass(frozen=True)
class Packed:
    """Document i is the bytes from `starts[i]` to `stops[i]`, and has `lengths[i]` characters."""

    path: Path
    starts: Tokens
    stops: Tokens
    lengths: Tokens

    @classmethod
    def open(cls, path: Path) -> Packed:
        stops, counts = [], []  # at each document's end: the bytes so far, and the characters
        size = characters = documents = 0
        for block in blocks_of(path):
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == END[0])
            later_bytes = np.flatnonzero(~begins_character(block))
            stops.append(size + ends)
            counts.append(characters + ends - later_bytes.searchsorted(ends))
            size += len(block)
            characters += len(block) - len(later_bytes)
            if (documents := documents + len(ends)) >= MAX_DOCUMENTS:
                raise LabError(f"the text is past the limit of {MAX_DOCUMENTS:,} documents")
        stop = np.concatenate([*stops, [size]])
        lengths = np.diff(np.concatenate([[-1], *counts, [characters]])) - 1
        return cls(path, np.append(0, stop[:-1] + 1), stop, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def characters(self) -> int:
        return int(self.lengths.sum()) + len(self) - 1

    def after(self, start: int, characters: int) -> int:
        """The byte that lies so many characters after the byte `start`."""
        for block in blocks_of(self.path, start, 1 << 16):
            firsts = np.flatnonzero(begins_character(block))
            if characters < len(firsts):
                return start + int(firsts[characters])
            start, characters = start + len(block), characters - len(firsts)
        return start

    def copy(self, starts: Tokens, stops: Tokens, out: Path) -> None:
        """Write these spans of bytes as the documents of another text."""
        starts, stops = starts[starts < stops], stops[starts < stops]
        with self.path.open("rb", buffering=0) as source, out.open("wb") as file:
            for index, (start, stop) in enumerate(zip(map(int, starts), stops, strict=True)):
                file.write(END if index else b"")
                source.seek(start)
                for at in range(start, stop, BLOCK):
                    file.write(source.read(min(stop - at, BLOCK)))
