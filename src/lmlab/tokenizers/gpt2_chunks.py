"""GPT-2's rule for chunks. llama.cpp knows it, and cannot be taught another."""

from collections.abc import Iterable, Iterator

import numpy as np
import regex

from lmlab.core.files import BLOCK
from lmlab.tokenizers.chunks import LONGEST, Chunks, chunks_at

# English endings; letters, digits or other signs, each with one optional space; whitespace, less
# its last character if a word follows. We add the end of a text, and a limit on a run's length.
_RUN = f"{{1,{LONGEST}}}"
GPT2_CHUNK = (
    rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}{_RUN}| ?\p{{N}}{_RUN}| ?[^\s\p{{L}}\p{{N}}\x00]{_RUN}"
    rf"|\s{_RUN}(?![^\s\x00])|\s{_RUN}|\x00"
)
_PATTERN = regex.compile(GPT2_CHUNK)


def _joined(strings: list[str]) -> Chunks:
    lengths = np.fromiter(map(len, strings), np.int64)
    return chunks_at("".join(strings), lengths.cumsum() - lengths)


def gpt2_chunks_of(blocks: Iterable[str]) -> Iterator[Chunks]:
    """The chunks of a text that arrives in blocks."""
    unsure: list[str] = []  # the last two may change, as ' and l do when another l follows
    for block in blocks:
        for at in range(0, len(block), BLOCK):
            found = _PATTERN.findall("".join(unsure) + block[at : at + BLOCK], concurrent=False)
            sure, unsure = found[:-2], found[-2:]
            if sure:
                yield _joined(sure)
    if unsure:
        yield _joined(unsure)
