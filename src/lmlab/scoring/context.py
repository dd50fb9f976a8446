"""Loss against the length of the context, on the same target tokens at every length."""

from itertools import groupby

import numpy as np

from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.scoring.windows import window_bits

type Span = tuple[int, int]  # of context lengths, ends included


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
