"""Generating tokens from any model, by sampling or by beam search."""

from collections.abc import Callable, Iterator

import numpy as np

from lmlab.core.protocol import Floats, LanguageModel, Tokens
from lmlab.sampling.filters import Sampler

# From log-probabilities to the next tokens and, if the rows change, the row that each extends.
Chooser = Callable[[Floats], tuple[Tokens, Tokens | None]]


def _steps(
    model: LanguageModel,
    prompts: Tokens,
    count: int,
    choose: Chooser,
    cache: bool,
    first: Tokens | None,
) -> Iterator[tuple[Tokens, Tokens | None]]:
    """The one generation loop. A full window restarts from its later half, cached or not."""
    context = model.context
    window = unread = prompts[:, -context:] if context else prompts
    state = model.start() if cache else None
    for step in range(count):
        log_p = model.predict(unread if cache else window, state, last=1)[:, 0]
        if step == 0 and first is not None:
            log_p = np.where(np.isin(np.arange(log_p.shape[1]), first), log_p, -np.inf)
        tokens, rows = choose(log_p)
        yield tokens, rows
        if rows is not None:
            window = window[rows]
            if state is not None:
                state.select(rows)
        unread = tokens[:, None]
        if context or not cache:
            window = np.concatenate([window, unread], 1)
        if context and window.shape[1] > context:
            window = unread = window[:, -max(context // 2, 1) :]
            state = model.start() if cache else None


def beam_search(
    model: LanguageModel,
    prompt: Tokens,
    count: int,
    width: int,
    cache: bool = True,
    first: Tokens | None = None,
) -> Tokens:
    """The likeliest continuation found by keeping the best `width` at each step."""
    scores = np.zeros(1)

    def choose(log_p: Floats) -> tuple[Tokens, Tokens]:
        nonlocal scores
        totals = (scores[:, None] + log_p).ravel()
        best = np.argsort(-totals, kind="stable")[:width]
        scores = totals[best]
        return best % log_p.shape[1], best // log_p.shape[1]

    row, path = 0, []
    for tokens, rows in reversed(list(_steps(model, prompt[None], count, choose, cache, first))):
        assert rows is not None
        path.append(tokens[row])
        row = rows[row]
    return np.array(path[::-1], np.int64)


def generate(
    model: LanguageModel,
    prompts: Tokens,
    count: int,
    sampler: Sampler,
    seed: int = 0,
    cache: bool = True,
    first: Tokens | None = None,
) -> Iterator[Tokens]:
    """`count` times, the next token of each row of `prompts`. The first is one of `first`."""
    if beams := sampler.beams:
        paths = [beam_search(model, prompt, count, beams, cache, first) for prompt in prompts]
        return iter(np.stack(paths, 1))
    random = np.random.default_rng(seed)

    def choose(log_p: Floats) -> tuple[Tokens, None]:
        return sampler.draw(log_p, random), None

    return (tokens for tokens, _ in _steps(model, prompts, count, choose, cache, first))
