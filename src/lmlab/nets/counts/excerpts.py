"""What a sample takes to be recent: excerpts from all over the training text, in place of its end.

After the end, every sample would go on with the last chapter. With nothing recent, the recent
experts would know only the sample itself, and it would repeat itself.
"""

from copy import copy

import numpy as np

from lmlab.core.protocol import Tokens
from lmlab.nets.counts.experts import padded
from lmlab.nets.counts.scoring import Tables

EXCERPT = 256  # tokens


def excerpts(text: Tokens, length: int, seed: int) -> Tokens:
    """`length` tokens: an excerpt from each of some equal parts of the text, in random order."""
    random = np.random.default_rng([seed, 2])  # another stream than the sample's
    count = -(-length // EXCERPT)
    starts = (random.permutation(count) + random.random(count)) * len(text) / count
    places = starts.astype(np.int64)[:, None] + np.arange(EXCERPT)
    return text.take(places.ravel()[:length], mode="wrap")


def with_tail(tables: Tables, tail: Tokens) -> Tables:
    """The same counts, with these tokens as the recent ones."""
    longest = tables.config.longest
    text = padded(tail, tables.vocab_size, longest)
    rows, _, match_lengths = tables.look_up(text, longest + np.arange(len(tail)))
    ages = np.arange(len(tail), 1, -1)  # of the places that have a follower
    keys, followers = [tables.recent_keys[:0]], [tail[:0]]
    for index, expert in enumerate(tables.experts):
        # Across a seam between excerpts, a gram and its follower may not be in the text.
        kept = (ages <= expert.lookback) & (match_lengths[1:] > expert.order)
        keys.append(tables._key(rows[:-1][kept, index], expert.lookback - ages[kept]))
        followers.append(tail[1:][kept])
    order = np.concatenate(keys).argsort(kind="stable")
    other = copy(tables)
    other.tail = tail
    other.recent_keys = np.concatenate(keys)[order]
    other.recent_followers = np.concatenate(followers)[order]
    return other
