"""Needles in a haystack: the bits that a model saves on a random string it has seen before.

A needle ends two passages that are otherwise alike, and only one has it planted earlier. A long
passage is costly to read, so a pair may share out several needles: each passage then has half of
them planted, and is the control for the other half.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.params import Config
from lmlab.core.protocol import Floats, LanguageModel, Tokenizer, Tokens
from lmlab.scoring.windows import bits_of
from lmlab.tokenizers.tokens import decode, encode

NEEDLE = 12  # characters
DEPTHS = (0.0, 0.33, 0.67, 1.0)  # from the start of the haystack to its end


class Needles(Config):
    trials: int = Field(default=24, ge=2, le=10_000)  # needles at each depth
    per_passage: int = Field(default=1, ge=1, le=1000)


class Savings(TypedDict):
    control: float  # bits with nothing planted
    saved: list[float]  # at each depth
    error: list[float]  # its standard error, over needles and seeds
    share: float  # of the control that is saved, over all depths


@dataclass(frozen=True)
class Pair:
    passages: Tokens  # (2, length); needle i is planted in passage i % 2
    sizes: Tokens  # of the needles
    order: Tokens  # in which they end both passages

    def bits(self, model: LanguageModel) -> Floats:
        """(needles, 2): what each costs where it was planted, and where it was not."""
        inputs = self.passages[:, :-1][:, -(model.context or 0) :]
        count = int(self.sizes.sum())
        if count > inputs.shape[1] or (len(self.sizes) > 1 and 2 * count - 1 > inputs.shape[1]):
            raise LabError(f"needles of {count} tokens in all do not fit the model's context")
        bits = bits_of(model.predict(inputs, last=count), self.passages[:, -count:])
        asked = self.sizes[self.order]
        by_needle = np.add.reduceat(bits, asked.cumsum() - asked, axis=1).T[self.order.argsort()]
        by_needle[1::2] = by_needle[1::2, ::-1].copy()
        return by_needle


def _pair(hay: Tokens, needles: list[Tokens], depths: Floats) -> Pair:
    sizes = np.array([len(needle) for needle in needles])
    free = max(len(hay) - 2 * int(sizes.sum()), 0)
    # The depths take turns at the end, so that none is always asked for first or last.
    order = np.argsort(np.arange(len(depths)) - depths.searchsorted(depths), kind="stable")
    ending = np.concatenate([needles[index] for index in order])
    passages = np.tile(np.append(np.resize(hay, free + len(ending)), ending), (2, 1))
    starts = np.round(depths * free).astype(int) + sizes.cumsum() - sizes
    for index, (needle, start) in enumerate(zip(needles, starts, strict=True)):
        passages[index % 2, start : start + len(needle)] = needle
    return Pair(passages, sizes, order)


def pairs(tokenizer: Tokenizer, text: Tokens, length: int, config: Needles) -> Iterator[Pair]:
    """Passages of `length` tokens with all the needles, from the shallowest to the deepest."""
    random = np.random.default_rng(length)  # the same trials for every model
    characters = {*decode(tokenizer, np.unique(text))} - {"\ufffd"}
    letters = sorted({c for c in characters if c.isalnum()} or characters or "\ufffd")
    depths = np.repeat(DEPTHS, config.trials)
    for first in range(0, len(depths), config.per_passage):
        own = depths[first : first + config.per_passage]
        needles = [encode(tokenizer, "".join(random.choice(letters, NEEDLE))) for _ in own]
        start = random.integers(len(text) - length, endpoint=True)
        yield _pair(text[start : start + length], needles, own)


def needle_bits(model: LanguageModel, haystacks: list[Pair]) -> Floats:
    """(depths, trials, 2), as `Pair.bits` gives them."""
    return np.concatenate([pair.bits(model) for pair in haystacks]).reshape(len(DEPTHS), -1, 2)


def savings(seeds: list[Floats]) -> Savings:
    """From each seed's `needle_bits`."""
    planted, control = np.moveaxis(np.array(seeds, float), -1, 0)
    saved = control - planted  # (seeds, depths, trials)
    variance = saved.mean(0).var(1, ddof=1) / saved.shape[2]
    if len(seeds) > 1:
        variance += saved.mean(2).var(0, ddof=1) / len(seeds)
    return {
        "control": float(control.mean()),
        "saved": saved.mean((0, 2)).tolist(),
        "error": np.sqrt(variance).tolist(),
        "share": float(saved.sum() / control.sum()),
    }
