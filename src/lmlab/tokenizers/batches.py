"""Working through many short sequences in batches that fit the processor's cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lmlab.core.protocol import Tokens
from lmlab.core.threads import thread_limit

MAX_THREADS = 4  # numpy needs the GIL between its calls, so more would only wait


def in_batches[T](work: Callable[[int, int], T], bounds: Tokens, size: int) -> list[T]:
    """`work(first, last)` for runs of whole sequences, whose lengths add up to about `size`."""
    cuts = bounds.searchsorted(np.arange(size, bounds[-1], size)).tolist()
    cuts = sorted({0, *cuts, len(bounds) - 1})
    with ThreadPoolExecutor(min(thread_limit(), MAX_THREADS)) as pool:
        return list(pool.map(work, cuts[:-1], cuts[1:]))
