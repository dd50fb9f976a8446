"""Whether a trained network is a language model at all. One that reads the future scores very well.

Rounding depends on a batch's shape, and now and then it sends a token to another expert. So a
difference counts only if it shows in each of several texts.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lmlab.core.errors import Invalid
from lmlab.core.protocol import Tokens
from lmlab.nets.inference import device_of

TEXTS = 3
# The share of a prediction's probability that may move: in fp32, and in 16 bits.
TOLERANCE, COARSE_TOLERANCE = 1e-4, 0.03
COARSE_SHARE = 0.125  # of the rows, that rounding may move further than that in 16 bits
SUM_TOLERANCE = 1e-3
MAX_LENGTH, MAX_TOKENS, MAX_LOGITS, MIN_ROWS = 2048, 4096, 1 << 23, 3

type Faults = dict[object, Callable[[], str]]  # the evidence for each, by its place


class _Precision(TorchFunctionMode):
    """Notes whether anything is computed in 16 bits."""

    coarse = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.coarse |= isinstance(result, Tensor) and result.dtype in (torch.bfloat16, torch.half)
        return result


def _cuts(length: int, most: int) -> Tensor:
    """All positions; or else those where a model's patches would meet, and those just inside."""
    if length <= most + 1:
        return torch.arange(1, max(length, 2))
    step = min(1 << (2 * length // most - 1).bit_length(), 1 << (length - 1).bit_length() - 1)
    between = torch.arange(step, length, step)
    return torch.stack([(between - 1).clamp(min=1), between], 1).flatten()


class _Audit:
    def __init__(self, net: nn.Module, text: Tokens, vocab_size: int, length: int) -> None:
        self.net, self.text, self.vocab_size = net, text, vocab_size
        self.device = device_of(net)
        self.length = min(length, MAX_LENGTH, max(MAX_LOGITS // vocab_size, 2))
        rows = max(min(MAX_TOKENS, MAX_LOGITS // vocab_size) // self.length, MIN_ROWS)
        cuts = _cuts(self.length, rows)  # each row is changed from its own cut on
        self.cuts = cuts.repeat(math.ceil(MIN_ROWS / len(cuts)))
        self.random = np.random.default_rng(0)
        with _Precision() as precision:
            self.predict(self.windows()[:1])
        self.tolerance = COARSE_TOLERANCE if precision.coarse else TOLERANCE

    def windows(self) -> Tensor:
        starts = self.random.integers(len(self.text), size=(len(self.cuts), 1))
        return torch.tensor(self.text.take(starts + np.arange(self.length), mode="wrap").tolist())

    def predict(self, tokens: Tensor) -> Tensor:
        log_probs = self.net(tokens.to(self.device, copy=True)).log_probs
        if not log_probs.isfinite().all():
            raise Invalid("its log-probabilities are not all finite")
        probabilities = log_probs.exp()
        sums = probabilities.sum(-1).flatten()
        if abs((worst := sums[(sums - 1).abs().argmax()].item()) - 1) > SUM_TOLERANCE:
            raise Invalid(f"its probabilities sum to {worst:.4g}, not to 1")
        return probabilities

    def moved(self, p: Tensor, q: Tensor) -> Tensor:
        """Which predictions differ."""
        return ((p - q).abs_().sum(-1) / 2 > self.tolerance).cpu()

    def faults(self) -> Faults:
        tokens, row = self.windows(), len(self.cuts) // 2
        others = tokens + torch.from_numpy(self.random.integers(1, self.vocab_size, tokens.shape))
        is_later = torch.arange(self.length) >= self.cuts[:, None]
        changed = torch.where(is_later, others % self.vocab_size, tokens)

        cut = int(self.cuts[row])
        shorter, alone = (
            self.predict(tokens[None, row, :cut])[0],
            self.predict(tokens[None, row])[0],
        )
        before, after = self.predict(tokens), self.predict(changed)
        again = self.predict(tokens[None, row])[0]

        def at(message: str, p: Tensor, q: Tensor) -> Faults:
            places = self.moved(p, q).nonzero()
            return {message: partial(message.format, int(places[0]))} if len(places) else {}

        faults = at("it does not repeat: position {} changed when asked again", alone, again)
        faults |= at("it reads other rows: position {} changed with its batch", alone, before[row])
        leaks = (self.moved(before, after) & ~is_later).any(1).nonzero().flatten().tolist()
        for index in leaks:
            faults[index] = partial(self.locate, tokens[index], changed[index], self.cuts[index])
        # A leak may depend on the tokens, and so show at other cuts in the next text.
        if len(leaks) > (COARSE_SHARE * len(tokens) if self.tolerance > TOLERANCE else 0):
            faults["at any cut"] = faults[leaks[0]]
        longer = "it reads the future: position {} changed when later tokens were added"
        return faults | at(longer, shorter, alone[:cut])

    def locate(self, tokens: Tensor, changed: Tensor, cut: Tensor) -> str:
        """Change the later tokens one by one, until an earlier prediction moves."""
        original, tokens = self.predict(tokens[None])[0, :cut], tokens.clone()
        for place in range(cut, self.length):
            tokens[place] = changed[place]
            if len(moved := self.moved(original, self.predict(tokens[None])[0, :cut]).nonzero()):
                return (
                    f"it reads the future: position {int(moved[-1])} changed when token {place} did"
                )
        return "it reads other rows: its predictions changed when only their tokens did"


def audit(net: nn.Module, text: Tokens, vocab_size: int, length: int) -> None:
    """Raise `Invalid` with the evidence, unless the network, in eval mode, passes."""
    with torch.no_grad():
        trial = _Audit(net, text, vocab_size, length)
        faults = trial.faults()
        for _ in range(TEXTS - 1):
            again = trial.faults() if faults else {}
            faults = {place: evidence for place, evidence in faults.items() if place in again}
        if faults:
            raise Invalid(next(iter(faults.values()))())
