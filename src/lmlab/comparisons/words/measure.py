"""Each side's difference from the baseline, split by the kind of text that it lies in."""

from typing import TypedDict

import numpy as np

from lmlab.comparisons.sides import bits_by_character, judged_on, token_tables
from lmlab.comparisons.words.kinds import KINDS, character_kinds, known_words
from lmlab.core.files import stored_blocks
from lmlab.core.folders import TRAIN, scored_texts
from lmlab.core.protocol import Floats
from lmlab.scoring.metrics import ModelResults


class Result(TypedDict):
    share: dict[str, float]  # of the text, by kind
    differences: dict[str, dict[str, float]]  # by side, then by kind


def measure(models: dict[str, ModelResults]) -> Result:
    first, *others = models
    judged = judged_on(models[first])
    text = "".join(stored_blocks(scored_texts()[judged]))
    kinds = character_kinds(text, known_words(text, stored_blocks(TRAIN)))

    def by_kind(values: Floats) -> dict[str, float]:
        sums = np.bincount(kinds, values, len(KINDS)) / len(kinds)
        return dict(zip(KINDS, sums.tolist(), strict=True))

    def bits(name: str) -> Floats:
        tables = token_tables(name, models[name], text=judged)
        return np.mean([bits_by_character(table, len(text)) for table in tables], 0)

    baseline = bits(first)
    differences = {name: by_kind(bits(name) - baseline) for name in others}
    return {"share": by_kind(np.ones(len(kinds))), "differences": differences}
