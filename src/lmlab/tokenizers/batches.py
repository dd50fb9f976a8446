"""Working through many short sequences in batches that fit the processor's cache."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import current_thread

import numpy as np

from lmlab.core.protocol import Tokens
from lmlab.core.threads import thread_limit

MAX_THREADS = 4  # numpy needs the GIL between its calls, so more would only wait
WORKER = "lmlab-batches"


def in_threads[A, B](work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Like `map`. Work that is already in one of these threads stays there."""
    items = list(items)
    if len(items) < 2 or current_thread().name.startswith(WORKER):
        yield from map(work, items)
        return
    with ThreadPoolExecutor(min(thread_limit(), MAX_THREADS), WORKER) as pool:
        yield from pool.map(work, items)


def in_batches[T](work: Callable[[int, int], T], bounds: Tokens, size: int) -> list[T]:
    """`work(first, last)` for runs of whole sequences, whose lengths add up to about `size`."""
    cuts = bounds.searchsorted(np.arange(size, bounds[-1], size)).tolist()
    runs = pairwise(sorted({0, *cuts, len(bounds) - 1}))
    return list(in_threads(lambda run: work(*run), runs))
