"""Text from files as people save them."""

from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import BLOCK
from lmlab.core.protocol import END_OF_TEXT


def read_blocks(path: Path, encoding: str = "utf-8", setting: str = "--encoding") -> Iterator[str]:
    """A user's file in blocks, less any byte-order mark, with every line end as a newline."""
    advice = f"if it is text, set {setting} to its encoding, such as cp1252 or utf-16"
    with path.open("rb") as raw:
        try:
            file = TextIOWrapper(raw, encoding)
            block, offset = file.read(BLOCK).removeprefix("\ufeff"), 0
            while block:
                if (at := block.find(END_OF_TEXT)) >= 0:
                    raise LabError(f"{path} has a NUL at character offset {offset + at}; {advice}")
                yield block
                offset += len(block)
                block = file.read(BLOCK)
        except LookupError:
            raise LabError(f"{setting}: {encoding!r} is not a known text encoding") from None
        except UnicodeError as error:
            at = 0
            if isinstance(error, UnicodeDecodeError) and raw.seekable():
                at = raw.tell() - len(error.object) + error.start
            raise LabError(f"{path} is not {encoding} at byte offset {at}; {advice}") from None
