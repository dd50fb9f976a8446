"""From a prompt to the text that follows it."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np

from lmlab.core.params import Json
from lmlab.core.protocol import END_OF_TEXT, WRITTEN_END, LanguageModel, Tokenizer
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate
from lmlab.sampling.healing import heal
from lmlab.sampling.prompts import last_tokens, marked_tokens, with_defaults

PRINTED_END = f"\n{WRITTEN_END}\n"


def _characters(tokenizer: Tokenizer, tokens: Iterable[int], skip: int = 0) -> Iterator[str]:
    """Text as it comes, less its first `skip` bytes. Bytes wait for the rest of their character."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for token in tokens:
        if text := decoder.decode(tokenizer.pieces[token][skip:]):
            yield text
        skip = 0


def _printed(text: str) -> str:
    return text.replace(END_OF_TEXT, PRINTED_END)


def _unprinted(text: str) -> str:
    return text.replace(PRINTED_END, END_OF_TEXT).replace(WRITTEN_END, END_OF_TEXT)


def as_text(tokenizer: Tokenizer, tokens: Iterable[int]) -> Iterator[str]:
    return map(_printed, _characters(tokenizer, tokens))


def until(pieces: Iterable[str], stops: Sequence[str]) -> Iterator[str]:
    """The text before the first stop. What may be the start of one is held back."""
    starts = {stop[:length] for stop in stops for length in range(1, len(stop))}
    held = ""
    for piece in pieces:
        held += piece
        if found := [held.index(stop) for stop in stops if stop in held]:
            held = held[: min(found)]
            break
        doubtful = max((len(start) for start in starts if held.endswith(start)), default=0)
        if certain := held[: len(held) - doubtful]:
            yield certain
            held = held[len(certain) :]
    if held:
        yield held


def write(
    model: LanguageModel,
    prompt: str,
    count: int,
    sampler: Sampler,
    seed: int = 0,
    cache: bool = True,
    stops: Sequence[str] = (),
    inherited: Json | None = None,
) -> Iterator[str]:
    """What follows `prompt`, for `count` tokens, up to a stop, or to the end of a chat's turn."""
    inherited = inherited or {}
    sampler = with_defaults(sampler, inherited)
    if marked := marked_tokens(model, prompt, inherited):  # a template ends where a token does
        tokens, first, skip = marked, None, 0
    else:
        cut = heal(model, _unprinted(prompt), sampler, seed)
        tokens, first, skip = [model.primer, *cut.head], cut.allowed, len(cut.rest)
    rows = generate(model, np.array([tokens]), count, sampler, seed, cache, first)
    ends = last_tokens(model, bool(marked), inherited)
    answer = takewhile(lambda token: token not in ends, (row[0] for row in rows))
    text = _characters(model.tokenizer, answer, skip)
    return map(_printed, until(text, [_unprinted(stop) for stop in stops]))
