"""Going on from a prompt that may end inside a token.

"My good " ends in the token " ", but in training that space nearly always began the next word, as
in " lord". A model that is shown the lone space concludes that no common word follows.

So the prompt is cut at each place where a token could begin and run past its end. The model says
how likely each cut is, one is drawn, and the first new token must then spell what was cut off.
"""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from lmlab.core.protocol import Floats, LanguageModel, Tokenizer, Tokens
from lmlab.sampling.filters import Sampler
from lmlab.tokenizers.tokens import encode


class Cut(NamedTuple):
    head: list[int]  # the tokens before it
    rest: bytes  # what is left of the prompt
    allowed: Tokens  # the tokens that begin with `rest` and go beyond it


def cuts_of(tokenizer: Tokenizer, prompt: str) -> list[Cut]:
    pieces, tokens = tokenizer.pieces, encode(tokenizer, prompt).tolist()
    by_spelling = sorted(range(len(pieces)), key=pieces.__getitem__)
    reach = max(map(len, pieces))

    def beyond(rest: bytes) -> Tokens:
        first = bisect_right(by_spelling, rest, key=pieces.__getitem__)
        end = bisect_left(by_spelling, rest + b"\xff", key=pieces.__getitem__)  # not in UTF-8
        return np.array(by_spelling[first:end], np.int64)

    heads: dict[bytes, list[int]] = {}
    for place in range(max(len(prompt) - reach, 0), len(prompt)):
        if len(beyond(rest := prompt[place:].encode())):
            heads[rest] = encode(tokenizer, prompt[:place]).tolist()
    for place in range(max(len(tokens) - reach, 0), len(tokens)):  # also inside a character
        rest = b"".join(pieces[token] for token in tokens[place:])
        if prompt.encode().endswith(rest) and len(beyond(rest)):
            heads[rest] = tokens[:place]
    cuts = [Cut(head, rest, beyond(rest)) for rest, head in heads.items()]

    # Word tokens drop a last space, and the spelling of an unknown word.
    spelled = bool(tokens) and pieces[tokens[-1]][-1:] == prompt.encode()[-1:]
    whole = Cut(tokens, b"", np.arange(len(pieces)))
    return [whole, *cuts] if spelled or not cuts else cuts


def _log_chances(model: LanguageModel, cuts: list[Cut]) -> Floats:
    """Of each cut's head and then an allowed token, given the tokens that all heads share."""
    heads = [[model.primer, *cut.head] for cut in cuts]
    agreed = [len(set(column)) == 1 for column in zip(*heads, strict=False)]
    shared = [*agreed, False].index(False)
    tails = [head[shared - 1 :] for head in heads]  # each led by the last shared token
    width = max(map(len, tails))
    if model.context and width > model.context:
        return np.zeros(len(cuts))  # it cannot read enough to tell them apart
    start = max(shared - 1 + width - model.context, 0) if model.context else 0
    state = model.start()
    if before := heads[0][start : shared - 1]:
        model.predict(np.array([before]), state, last=1)
        state.select(np.zeros(len(cuts), np.int64))
    rows = np.array([tail + [model.primer] * (width - len(tail)) for tail in tails])
    chances = []
    for cut, tail, log_p in zip(cuts, tails, model.predict(rows, state), strict=True):
        of_head = log_p[np.arange(len(tail) - 1), tail[1:]].sum()
        chances.append(of_head + np.logaddexp.reduce(log_p[len(tail) - 1, cut.allowed]))
    return np.array(chances)


def heal(model: LanguageModel, prompt: str, sampler: Sampler, seed: int) -> Cut:
    """The cut to go on from. A beam search takes the likeliest."""
    cuts = cuts_of(model.tokenizer, prompt)
    if len(cuts) == 1:
        return cuts[0]
    chances = _log_chances(model, cuts)
    if sampler.beams:
        return cuts[chances.argmax()]
    random = np.random.default_rng([seed, 1])  # another stream than the tokens'
    return cuts[sampler.draw(chances[None], random).item()]
