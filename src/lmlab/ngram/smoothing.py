"""From counts to probabilities.

Every model here is `p(token | context) = own + backoff * p(token | shorter context)`, with the
uniform distribution at the bottom. They differ in how they share mass between the two terms.
"""

from operator import not_
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from lmlab.core.arrays import run_starts
from lmlab.core.params import Config
from lmlab.core.probe import make_probe
from lmlab.core.protocol import Tokens
from lmlab.core.saved import Arrays, SavedModel, Size
from lmlab.ngram.counts import Contexts, Levels, count
from lmlab.ngram.hashed import hashed_arrays
from lmlab.ngram.lookup import Lookup
from lmlab.ngram.model import NgramModel
from lmlab.ngram.sentences import count_sentences, reach_in_sentence
from lmlab.tokenizers.tokens import Dataset, HoldOut, TrainingTokens
from lmlab.tokenizers.words import UNKNOWN_TOKEN, WordTokenizer

Order = Annotated[int, Field(ge=1, le=32)]
Smoothing = Literal["uniform", "add-one", "kneser-ney", "modified-kneser-ney"]
type Discounts = list[tuple[list[float], bool]]  # by order, as `discounts` gives them
FALLBACK = (0.5, 1.0, 1.5)
MAX_COUNTED = 20_000_000


class NgramConfig(Config):
    tokenizer: str
    smoothing: Smoothing
    order: Order = 1
    hold_out: HoldOut = 0.0
    max_tokens: PositiveInt = MAX_COUNTED  # of a longer training text, the last are counted
    # A model's config.json names these only where they are not the default.
    per_line: bool = Field(default=False, exclude_if=not_)  # no context reaches into another line
    count_unknown: bool = Field(default=True, exclude_if=bool)  # or <unk> is the least likely word

    def check(self) -> None:
        if self.order > 1 and "kneser-ney" not in self.smoothing:
            raise ValueError(f"order must be 1 for {self.smoothing} smoothing")


def discounts(counts: Tokens, modified: bool) -> tuple[list[float], bool]:
    """What to take from a count of 1, of 2 and of more; and whether a fallback was needed."""
    n = np.bincount(np.minimum(counts, 5), minlength=6)  # n[c] n-grams have count c
    with np.errstate(all="ignore"):
        y = n[1] / (n[1] + 2 * n[2])
        if not modified:
            return ([float(y)] * 3, False) if y > 0 else ([FALLBACK[0]] * 3, True)
        found = [float(c - (c + 1) * y * n[c + 1] / n[c]) for c in (1, 2, 3)]
    if all(0 < discount <= c for c, discount in enumerate(found, 1)):
        return found, False
    return list(FALLBACK), True


def smooth(contexts: Contexts, levels: Levels, smoothing: Smoothing) -> tuple[Arrays, Discounts]:
    """The tables of an `NgramModel`, and the discounts that went into them."""
    arrays: Arrays = {}
    used: Discounts = []
    if smoothing == "uniform":
        return arrays, used
    for order, (keys, counts) in enumerate(levels, 1):
        context, token = np.divmod(keys, contexts.size)
        starts = run_starts(context)
        own, total = counts.astype(np.float64), np.add.reduceat(counts, starts)
        if smoothing == "add-one":
            total += contexts.size
        else:
            taken, fell_back = discounts(counts, smoothing == "modified-kneser-ney")
            own -= np.array(taken)[np.minimum(counts, 3) - 1]
            used.append((taken, fell_back))
        bounds = np.append(starts, len(keys))
        arrays |= {
            f"{order}.context": context[starts],
            f"{order}.backoff": (1 - np.add.reduceat(own, starts) / total).astype(np.float32),
            f"{order}.bounds": bounds.astype(np.int32),
            f"{order}.token": token.astype(np.int32),
            f"{order}.own": (own / np.repeat(total, np.diff(bounds))).astype(np.float32),
        }
    return arrays | {f"ranks.{n}": table for n, table in contexts.tables.items()}, used


def _without_unknown(levels: Levels, size: int) -> Levels:
    """Less the n-grams that end in <unk>, which then gets only its share of the uniform bottom."""
    kept = []
    for keys, counts in levels:
        if (known := keys % size != UNKNOWN_TOKEN).any():
            kept.append((keys[known], counts[known]))
    return kept


def _sentences(tokens: Tokens, data: Dataset) -> tuple[Tokens, Tokens]:
    """The tokens with the primer at both ends, and how far back the context of each may reach."""
    first, last = (np.full(int(t != data.primer), data.primer) for t in (tokens[0], tokens[-1]))
    tokens = np.concatenate([first, tokens, last], dtype=np.int32)
    newline = data.tokenizer.pieces.index(b"\n")
    return tokens, reach_in_sentence((tokens == data.primer) | (tokens == newline))


def fit(data: Dataset, config: NgramConfig) -> SavedModel:
    tokens = TrainingTokens(data.train, config.hold_out, config.max_tokens).joined()
    vocab_size = len(data.tokenizer.pieces)
    if config.per_line:
        tokens, reach = _sentences(tokens, data)
        contexts, levels = count_sentences(tokens, reach, vocab_size, config.order)
    else:
        contexts, levels = count(tokens, vocab_size, config.order)
    if isinstance(data.tokenizer, WordTokenizer) and not config.count_unknown:
        levels = _without_unknown(levels, vocab_size)
    arrays, used = smooth(contexts, levels, config.smoothing)
    del levels  # they are as large as the tables
    held = sum(len(array) for name, array in arrays.items() if name.endswith(("own", "backoff")))
    size = Size(parameters=held, active=held, tokens=len(tokens), flops=0)
    about = data.metadata("ngram", config, size)
    about["discounts"] = {
        name: [taken[index] for taken, _ in used]
        for index, name in enumerate(("once", "twice", "more"))
    }
    about["fallback_orders"] = [order for order, (_, fell_back) in enumerate(used, 1) if fell_back]
    model = NgramModel(arrays, data.tokenizer, data.primer)
    about["probe"] = make_probe(model.predict, vocab_size, None)
    if config.per_line:
        arrays |= hashed_arrays(Lookup(model, tokens, np.arange(len(tokens)), reach), tokens, reach)
    return SavedModel(about, arrays, data.tokenizer.to_json(), seen=data.seen)
