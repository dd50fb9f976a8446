"""Initial weights that depend on the seed and on each parameter's name, and on nothing else.

From one stream of random numbers, an added layer would shift the weights of all later ones. Two
networks then differ by luck as well as by design, and a verdict needs many times the seeds.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

type Call = tuple[str, int]  # a function's name, and how often it was called before


def _derived(*parts: object) -> int:
    return int.from_bytes(sha256(repr(parts).encode()).digest()[:4])


def seed_everything(*parts: object) -> None:
    """Users' code draws from any of these."""
    seed = _derived(*parts)
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Leave the caller's random numbers alone."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


class _Draws(TorchFunctionMode):
    """Notes the result of each call that draws random numbers, and seeds those in `seeds`."""

    def __init__(self, seeds: dict[Call, int]) -> None:
        super().__init__()
        self.seeds, self.calls, self.drawn = seeds, Counter[str](), dict[Call, Tensor]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = func.__name__, self.calls[func.__name__]
        self.calls[func.__name__] += 1
        if call in self.seeds:
            torch.default_generator.manual_seed(self.seeds[call])
        before = torch.get_rng_state()
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and not torch.equal(before, torch.get_rng_state()):
            self.drawn[call] = result
        return result


def _seeds(build: Callable[[], nn.Module], seed: int) -> dict[Call, int]:
    """Build once, to see which parameter each draw fills. One that fills none goes by its shape."""
    with _Draws({}) as draws:
        module = build()
    filled = [(name, p) for name, p in module.named_parameters() if not is_lazy(p)]
    names = {p.untyped_storage().data_ptr(): name for name, p in filled}
    seeds, seen = {}, Counter[object]()
    for call, tensor in draws.drawn.items():
        owner = names.get(tensor.untyped_storage().data_ptr(), tuple(tensor.shape))
        seen[owner] += 1
        seeds[call] = _derived(seed, owner, seen[owner])
    return seeds


def built_by_name[M: nn.Module](build: Callable[[], M], seed: int) -> M:
    seed_everything(seed)
    seeds = _seeds(build, seed)
    seed_everything(seed)
    with _Draws(seeds):
        return build()
