"""One web page that shades each token by its surprise."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import IO, Self

import numpy as np

from lmlab.core.errors import LabError
from lmlab.core.files import atomic
from lmlab.core.protocol import END_OF_TEXT, WRITTEN_END, Floats, LanguageModel, Tokenizer, Tokens
from lmlab.scoring.tables import Columns, Score
from lmlab.scoring.texts import ScoredText
from lmlab.scoring.windows import bits_of, sliding, with_targets

MAX_TOKENS = 300_000  # browsers struggle with more
MAX_SHOWN = 2000  # tokens in a notebook, which stores its outputs
ALTERNATIVES, SHADES = 5, 12
HINT = "Hover over a token to see what the model expected."
STYLE = """
body { font: 15px/1.5 sans-serif; margin: 2em 18em 10em 2em; color: #000; background: #fff }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font: 15px/1.6 ui-monospace, monospace }
pre span:hover { outline: 1px solid #000 }
pre span:hover::after { content: attr(data-tip); position: fixed; top: 2em; right: 1em; width: 15em;
  padding: .6em; background: #222; color: #fff; border-radius: 4px }
.end::before { content: "↵"; color: #999 }
"""


def _colour(shade: int) -> str:
    return f"rgba(230, 120, 0, {shade / SHADES:.2f})"


def _head(title: str) -> str:
    shades = "".join(f".b{n} {{ background: {_colour(n)} }}\n" for n in range(SHADES + 1))
    key = " ".join(f'<span class="b{n}">&nbsp;{n}&nbsp;</span>' for n in range(0, SHADES + 1, 2))
    return (
        f'<!doctype html>\n<html><meta charset="utf-8"><title>{escape(title)}</title>\n'
        f"<style>{STYLE}{shades}</style>\n<h1>{escape(title)}</h1>\n"
        f"<p>Bits: {key} {HINT}</p>\n<pre>\n"
    )


def spelling(piece: bytes) -> str:
    """A token as text. A part of a character is shown as its bytes."""
    return piece.decode(errors="backslashreplace")


class Shader:
    """Turns predictions into pieces of text, each with a shade and a tip, escaped for HTML."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.pieces = tokenizer.pieces
        self.names = [repr(spelling(piece)) for piece in self.pieces]
        self.decoder = codecs.getincrementaldecoder("utf-8")()
        # Of the tokens that make up a character that is not yet whole.
        self.tips: list[str] = []
        self.bits = 0.0

    def spans(self, log_p: Floats, targets: Tokens) -> Iterator[tuple[str, int, str]]:
        tops = np.argsort(-log_p, 1)[:, :ALTERNATIVES]
        chances = np.exp(np.take_along_axis(log_p, tops, 1))
        for token, bits, top, p in zip(
            targets, bits_of(log_p, targets), tops, chances, strict=True
        ):
            lines = (f"{each:6.1%} {self.names[other]}" for other, each in zip(top, p, strict=True))
            self.tips.append("\n".join([f"{self.names[token]}: {bits:z.2f} bits", *lines]))
            self.bits += bits
            if text := self.decoder.decode(self.pieces[token]):
                text = text.replace(END_OF_TEXT, WRITTEN_END)
                yield escape(text), min(round(self.bits), SHADES), escape("\n\n".join(self.tips))
                self.tips, self.bits = [], 0.0


class Page:
    def __init__(self, file: IO[str], model: LanguageModel) -> None:
        self.file, self.model = file, model
        self.shader, self.tokens = Shader(model.tokenizer), 0

    def _reserve(self, tokens: int) -> None:
        self.tokens += tokens
        if self.tokens > MAX_TOKENS:
            raise LabError(
                f"the text has {self.tokens:,} tokens or more; a page holds {MAX_TOKENS:,}"
            )

    def _write(self, log_p: Floats, targets: Tokens) -> None:
        for text, shade, tip in self.shader.spans(log_p, targets):
            kind = f"b{shade} end" if text.startswith("\n") else f"b{shade}"
            self.file.write(f'<span class="{kind}" data-tip="{tip}">{text}</span>')

    def passing(self, predictions: Iterator[Floats], tokens: Tokens) -> Iterator[Floats]:
        """Pass a text's predictions on while they are written."""
        self._reserve(len(tokens) - 1)
        for log_p, targets in with_targets(predictions, tokens):
            self._write(log_p, targets)
            yield log_p

    def add_rows(self, sequences: list[Tokens]) -> None:
        """Each is read alone, and has a line to itself."""
        self._reserve(sum(map(len, sequences)) - len(sequences))
        for tokens in sequences:
            for log_p, targets in with_targets(sliding(self.model, tokens), tokens):
                self._write(log_p, targets)
            self.file.write("\n")


@contextmanager
def shaded_page(path: Path, model: LanguageModel, title: str) -> Iterator[Page]:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(_head(title))
        yield Page(file, model)
        file.write("</pre></html>\n")


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1 << 14)
    return head.startswith(b"<!doctype html>") and HINT.encode() in head


class ShadedScore(Score):
    """A notebook shows it as its text, shaded by surprise."""

    __slots__ = ("_model", "_shown")  # apart from the metrics, which are all that is compared
    _model: LanguageModel
    _shown: list[Tokens]  # sequences that are read alone

    @classmethod
    def of(cls, text: ScoredText, rows: Iterable[Columns] | None = None) -> Self:
        score = cls(**vars(text.score(rows)))
        return score.showing(text.model, [text.tokens[: 1 + MAX_SHOWN].copy()])

    def showing(self, model: LanguageModel, sequences: list[Tokens]) -> Self:
        self._model, self._shown = model, sequences
        return self

    def _spans(self, shader: Shader, tokens: Tokens) -> str:
        """With inline styles, as a style sheet would restyle the whole notebook."""
        return "".join(
            f'<span style="background: {_colour(shade)}" title="{tip}">{text}</span>'
            for log_p, targets in with_targets(sliding(self._model, tokens), tokens)
            for text, shade, tip in shader.spans(log_p, targets)
        )

    def _repr_html_(self) -> str:
        shader = Shader(self._model.tokenizer)
        spans = "\n".join(self._spans(shader, tokens) for tokens in self._shown)
        lead = f"Scored {self.describe()} over {self.tokens:,} tokens"
        if self.tokens > MAX_SHOWN:
            lead += f", of which the first {MAX_SHOWN:,} are shown"
        return f'<p>{lead}. {HINT}</p><pre style="white-space: pre-wrap">{spans}</pre>'
