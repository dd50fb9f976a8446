"""Running a model over a text so that every token is predicted exactly once."""

from collections.abc import Iterator
from itertools import groupby
from typing import Protocol, runtime_checkable

import numpy as np

from lmlab.core.protocol import Floats, LanguageModel, Tokens

PUBLISHED_WINDOW = 128  # for `bpc_windows` of a model that has no context limit
MAX_AT_ONCE = 1 << 25  # log-probabilities, which take 128 MB
LOG_2 = np.log(np.float32(2))
type Span = tuple[int, int]  # of context lengths, ends included


@runtime_checkable
class PredictsTargets(Protocol):
    def predict_targets(self, tokens: Tokens, targets: Tokens) -> Floats: ...


def _stride(window: int) -> int:
    return max(window // 4, 1)


def _max_tokens(model: LanguageModel) -> int:
    return max(MAX_AT_ONCE // len(model.tokenizer.pieces), 1)


def batch_tokens(model: LanguageModel) -> int:
    """Tokens to predict at once: enough to be quick, few enough to stay in the CPU's cache."""
    return min(max(512, (1 << 22) // len(model.tokenizer.pieces)), 4096, _max_tokens(model))


def sliding(model: LanguageModel, tokens: Tokens) -> Iterator[Floats]:
    """Log-distributions (n, vocabulary) for `tokens[1:]`, in order, with ample context."""
    if model.context:
        yield from strided(model, tokens, model.context, _stride(model.context))
        return
    state, size, inputs = model.start(), batch_tokens(model), tokens[:-1]
    for start in range(0, len(inputs), size):
        yield model.predict(inputs[None, start : start + size], state)[0]


def disjoint(model: LanguageModel, tokens: Tokens) -> Iterator[Floats]:
    """Like `sliding`, but each window starts with no context, as in published figures."""
    window = model.context or PUBLISHED_WINDOW
    return strided(model, tokens, window, window)


def _in_parts(model: LanguageModel, windows: Tokens, last: int) -> Iterator[Floats]:
    """The `last` predictions of each window, end to end, and never too many at once."""
    size = _max_tokens(model)
    if len(windows) * last <= size:
        yield model.predict(windows, last=last).reshape(len(windows) * last, -1)
        return
    for window in windows:
        state, read = model.start(), 0
        for start in range(len(window) - last, len(window), size):
            end = min(start + size, len(window))
            yield model.predict(window[None, read:end], state, end - start)[0]
            read = end


def _strides(
    model: LanguageModel, tokens: Tokens, window: int, stride: int
) -> Iterator[tuple[Tokens, int]]:
    """Batches of windows, each with its last target, and how many of their predictions are new."""
    size = len(tokens) - 1
    if size < 1:
        return
    yield tokens[None, : window + 1], min(window, size)
    starts = range(stride, size - window + 1, stride)
    rows = max(batch_tokens(model) // window, 1)
    for first in range(0, len(starts), rows):
        places = np.array(starts[first : first + rows])[:, None] + np.arange(window + 1)
        yield tokens[places], stride
    if (left := size - window - len(starts) * stride) > 0:
        yield tokens[None, (len(starts) + 1) * stride :], left


def strided(model: LanguageModel, tokens: Tokens, window: int, stride: int) -> Iterator[Floats]:
    """Windows start every `stride` tokens, and each predicts what the last one did not reach."""
    for windows, last in _strides(model, tokens, window, stride):
        yield from _in_parts(model, windows[:, :-1], last)


def sliding_bits(model: LanguageModel, tokens: Tokens) -> Iterator[Floats]:
    """The bits that `sliding` gives the tokens, with no distribution where a model can spare it."""
    window = model.context
    if not (isinstance(model, PredictsTargets) and window and window <= _max_tokens(model)):
        yield from (bits_of(*pair) for pair in with_targets(sliding(model, tokens), tokens))
        return
    for windows, last in _strides(model, tokens, window, _stride(window)):
        yield model.predict_targets(windows[:, :-1], windows[:, -last:]).ravel() / -LOG_2


def with_targets(predictions: Iterator[Floats], tokens: Tokens) -> Iterator[tuple[Floats, Tokens]]:
    done = 1
    for log_p in predictions:
        yield log_p, tokens[done : done + len(log_p)].astype(np.int64)
        done += len(log_p)


def bits_of(log_p: Floats, targets: Tokens) -> Floats:
    return np.take_along_axis(log_p, targets[..., None], -1)[..., 0] / -LOG_2


def token_bits(predictions: Iterator[Floats], tokens: Tokens) -> Floats:
    return np.concatenate([bits_of(*pair) for pair in with_targets(predictions, tokens)])


def window_bits(model: LanguageModel, windows: Tokens) -> Floats:
    """The bits of all tokens but the first, in each row on its own."""
    rows, length = max(batch_tokens(model) // windows.shape[1], 1), windows.shape[1] - 1
    batches = (windows[row : row + rows, :-1] for row in range(0, len(windows), rows))
    parts = (*_in_parts(model, batch, length) for batch in batches)
    targets = np.insert(windows[:, 1:], 0, model.primer)
    return token_bits(parts, targets).reshape(len(windows), -1)


def cache_bytes(model: LanguageModel) -> int:
    """The size of the model's real state once it has read one full window."""
    state = model.start()
    model.predict(np.full((1, model.context or PUBLISHED_WINDOW), model.primer), state, last=1)
    return state.nbytes


def bits_by_context(
    model: LanguageModel, tokens: Tokens, spans: list[Span], margin: int
) -> dict[str, float]:
    """The mean loss of `tokens[margin:]` in each span. No span ends past `margin`.

    If windows start a span's width apart, each target falls in that span of exactly one window.
    """
    means = {}
    for width, group in groupby(spans, lambda span: span[1] - span[0] + 1):
        alike = list(group)
        length = alike[-1][1]
        starts = np.arange((margin - length) // width * width, len(tokens) - alike[0][0], width)
        places = starts[:, None] + np.arange(length + 1)
        bits = window_bits(model, tokens.take(places, mode="clip"))  # (windows, length)
        is_target = (places[:, 1:] >= margin) & (places[:, 1:] < len(tokens))
        for first, last in alike:
            inside = slice(first - 1, last)
            label = str(first) if first == last else f"{first}-{last}"
            means[label] = float(bits[:, inside][is_target[:, inside]].mean(dtype=np.float64))
    return means
