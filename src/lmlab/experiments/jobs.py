"""The unit of work: one run, and its loss on a text. It needs nothing but what it is given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from lmlab.comparisons.sides import Side
from lmlab.core.errors import Failure, Invalid, LabError
from lmlab.core.files import stored_blocks
from lmlab.core.folders import SPLITS, TEST, VALID
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import Metadata
from lmlab.core.seen import Mask, Seen, seen_by
from lmlab.models.loading import build
from lmlab.scoring.texts import ScoredText
from lmlab.training.run import Result, Run


@dataclass(frozen=True, eq=False)
class Text:
    name: str
    contents: str
    seen: Mask  # what a verdict leaves out

    @cached_property
    def digest(self) -> str:
        return sha256(self.contents.encode() + self.seen.tobytes()).hexdigest()

    def half(self, second: bool) -> Text:
        middle = len(self.contents) // 2
        part = slice(middle, None) if second else slice(middle)
        return Text(self.name, self.contents[part], self.seen[part])


def verdict_text() -> Text:
    """The lab's test text, or else its validation text."""
    path = TEST if TEST.exists() else VALID
    blocks = [*stored_blocks(path)]
    return Text(path.stem, "".join(blocks), seen_by([Seen.read(SPLITS)], blocks))


def side_on(text: Text, config: Metadata, seeds: Iterable[LanguageModel]) -> Side:
    texts = [ScoredText(model, lambda: [text.contents]) for model in seeds]
    return Side.on(config, texts, text.name, text.seen)


@dataclass(frozen=True)
class Scored:
    side: Side
    seconds: float  # of training
    weights_sha256: str


def score(run: Run, result: Result, text: Text) -> Scored:
    """The model is loaded as a stored one is, which also holds it against its probe."""
    saved = replace(result.model, idea=run.idea)
    runtime = run.runtime.model_copy(update={"threads": run.threads})
    try:
        side = side_on(text, saved.config, [build(saved, runtime, net=result.net)])
    except LabError as error:
        raise error if isinstance(error, Failure) else Failure(str(error)) from None
    if not np.isfinite(side.losses.blocks).all():
        raise Invalid("its log-probabilities are not all finite")
    return Scored(side, result.seconds, saved.weights_sha256())
