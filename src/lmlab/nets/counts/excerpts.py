"""What a sample takes to be recent: excerpts from all over the training text, in place of its end.

After the end, every sample would go on with the last chapter. With nothing recent, the recent
experts would know only the sample itself, and it would repeat itself.
"""

import numpy as np

from lmlab.core.protocol import Tokens

EXCERPT = 256  # tokens


def excerpts(text: Tokens, length: int, seed: int) -> Tokens:
    """`length` tokens: an excerpt from each of some equal parts of the text, in random order."""
    random = np.random.default_rng([seed, 2])  # another stream than the sample's
    count = -(-length // EXCERPT)
    starts = (random.permutation(count) + random.random(count)) * len(text) / count
    places = starts.astype(np.int64)[:, None] + np.arange(EXCERPT)
    return text.take(places.ravel()[:length], mode="wrap")
