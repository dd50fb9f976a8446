"""A text under one model: its tokens, its table and its score."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from lmlab.core.arrays import code_points
from lmlab.core.errors import LabError
from lmlab.core.progress import progress
from lmlab.core.protocol import END_OF_TEXT, LanguageModel, Tokens
from lmlab.core.seen import Mask
from lmlab.scoring.tables import Columns, Score, model_rows, total_bits
from lmlab.tokenizers.tokens import primed
from lmlab.tokenizers.words import SPELLED_UNKNOWN, WordTokenizer, whole_words, word_ends

MAX_BYTES_A_WORD = 32  # on average; past this, spaces do not part the text's words


@dataclass
class Tally:
    """What a text holds, whatever its tokens."""

    characters: int = 0
    bytes: int = 0
    words: int = 0
    ends: int = 0  # of lines and of documents, which are among the words
    spelled_unknown: int = 0

    def counting(self, blocks: Iterable[str]) -> Iterator[str]:
        for block in whole_words(blocks):
            yield block
            self.characters += len(block)
            self.bytes += len(block.encode())
            self.words += len(word_ends(block))
            self.ends += block.count("\n") + block.count(END_OF_TEXT)
            self.spelled_unknown += len(SPELLED_UNKNOWN.findall(block))

    @property
    def has_words(self) -> bool:
        return self.bytes <= MAX_BYTES_A_WORD * (self.words - self.ends)


class ScoredText:
    """`read` gives the text in blocks, as often as it is called."""

    def __init__(
        self, model: LanguageModel, read: Callable[[], Iterable[str]], shows_progress: bool = False
    ) -> None:
        self._shows_progress = shows_progress
        self.model, self._read, self._tally = model, read, Tally()
        self._by_word = isinstance(model.tokenizer, WordTokenizer)
        self.tokens = primed(model.tokenizer, model.primer, self._tally.counting(read()))
        if len(self.tokens) == 1:
            raise LabError("the text is empty")

    @property
    def unknown(self) -> int:
        """How many words the model cannot spell. A text's own <unk> is not one of them."""
        if not self._by_word:
            return 0
        return int(np.count_nonzero(self.tokens == 0)) - self._tally.spelled_unknown

    @property
    def vocabulary(self) -> str | None:
        """If it lacks words here, a hash of it: only models that lack the same ones compare."""
        pieces = self.model.tokenizer.pieces
        return sha256(b"\t".join(sorted(pieces))).hexdigest() if self.unknown else None

    def rows(self, in_windows: bool = False, top: bool = True) -> Iterator[Columns]:
        return self.placed(self.shown(model_rows(self.model, self.tokens, in_windows, top)))

    def shown(self, parts: Iterator[Columns]) -> Iterator[Columns]:
        if not self._shows_progress:
            yield from parts
            return
        with progress("tokens", len(self.tokens) - 1) as bar:
            for part in parts:
                yield part
                bar.update(len(part["bits"]))

    def placed(self, parts: Iterator[Columns]) -> Iterator[Columns]:
        """Word tokens do not spell the text, so their offsets have to come from it."""
        if not self._by_word:
            yield from parts
            return
        ends, offsets = self._word_ends(), np.zeros(1, np.int64)
        for part in parts:
            while len(offsets) < (count := len(part["bits"])):
                offsets = np.append(offsets, next(ends))
            yield part | {"offset": offsets[:count]}
            offsets = offsets[count:]

    def _word_ends(self) -> Iterator[Tokens]:
        done = 0
        for block in whole_words(self._read()):
            yield done + word_ends(block)
            done += len(block)

    def score(self, parts: Iterable[Columns] | None = None) -> Score:
        """The total of these rows, or else of rows that hold only what a total needs."""
        if parts is None:
            parts = self.shown(model_rows(self.model, self.tokens, top=False))
        bits, tally, tokens = total_bits(parts), self._tally, len(self.tokens) - 1
        words = tally.words if self._by_word or tally.has_words else 0
        return Score(bits, tally.characters, tally.bytes, tokens, words, self.unknown)

    def score_of_new(self, table: Columns, seen: Mask) -> Score:
        """The total of those rows of the whole table whose tokens begin in text that is new."""
        is_new = ~seen.take(table["offset"], mode="clip")
        widths = np.diff(table["offset"], append=len(seen))
        kept = code_points("".join(self._read()))[np.repeat(is_new, widths)]
        new = ScoredText(self.model, [kept.tobytes().decode("utf-32-le")].copy)
        score = new.score([{"bits": table["bits"][is_new]}])
        return replace(score, tokens=int(is_new.sum()))
