"""One web page that shades each token by its surprise."""

import codecs
from collections.abc import Iterator
from html import escape
from pathlib import Path

import numpy as np

from lmlab.core.errors import LabError
from lmlab.core.files import atomic
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.scoring.windows import bits_of, with_targets

MAX_TOKENS = 300_000  # browsers struggle with more
ALTERNATIVES, SHADES = 5, 12
HINT = "Hover over a token to see what the model expected."
STYLE = """
body { font: 15px/1.5 sans-serif; margin: 2em 18em 10em 2em; color: #000; background: #fff }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font: 15px/1.6 ui-monospace, monospace }
pre span:hover { outline: 1px solid #000 }
pre span:hover::after { content: attr(data-tip); position: fixed; top: 2em; right: 1em; width: 15em;
  padding: .6em; background: #222; color: #fff; border-radius: 4px }
.end::before { content: "↵"; color: #999 }
""" + "".join(
    f".b{n} {{ background: rgb(230 120 0 / {n / SHADES:.2f}) }}\n" for n in range(SHADES + 1)
)


def _head(title: str) -> str:
    key = " ".join(f'<span class="b{n}">&nbsp;{n}&nbsp;</span>' for n in range(0, SHADES + 1, 2))
    return (
        f'<!doctype html>\n<html><meta charset="utf-8"><title>{escape(title)}</title>\n'
        f"<style>{STYLE}</style>\n<h1>{escape(title)}</h1>\n"
        f"<p>Bits: {key} {HINT}</p>\n<pre>\n"
    )


def shaded(
    predictions: Iterator[Floats], tokenizer: Tokenizer, tokens: Tokens, path: Path, title: str
) -> Iterator[Floats]:
    """Pass the predictions on while the page is written."""
    if len(tokens) > MAX_TOKENS + 1:
        raise LabError(f"the text has {len(tokens) - 1:,} tokens; a page holds {MAX_TOKENS:,}")
    names = [repr(piece.decode(errors="backslashreplace")) for piece in tokenizer.pieces]
    decoder = codecs.getincrementaldecoder("utf-8")()
    tips, total = [], 0.0  # of the tokens that make up a character that is not yet whole
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as page:
        page.write(_head(title))
        for log_p, targets in with_targets(predictions, tokens):
            tops = np.argsort(-log_p, 1)[:, :ALTERNATIVES]
            chances = np.exp(np.take_along_axis(log_p, tops, 1))
            for token, bits, top, p in zip(
                targets, bits_of(log_p, targets), tops, chances, strict=True
            ):
                lines = (f"{each:6.1%} {names[other]}" for other, each in zip(top, p, strict=True))
                tips.append("\n".join([f"{names[token]}: {bits:z.2f} bits", *lines]))
                total += bits
                if text := decoder.decode(tokenizer.pieces[token]):
                    shade = f"b{min(round(total), SHADES)}" + " end" * text.startswith("\n")
                    tip = escape("\n\n".join(tips))
                    page.write(f'<span class="{shade}" data-tip="{tip}">{escape(text)}</span>')
                    tips, total = [], 0.0
            yield log_p
        page.write("</pre></html>\n")
