"""The slice of the training text that is held out, to make choices on."""

from typing import Annotated

import numpy as np
from pydantic import Field

from lmlab.core.protocol import Tokens

HELD_OUT = 0.05  # of the training text, where a choice needs a slice and none is set
MIN_HELD_OUT = 256  # tokens
HoldOut = Annotated[float, Field(ge=0, le=0.5)]


class TrainingTokens:
    """The training tokens without a held-out slice, or their last `limit`, with nothing copied.

    The slice comes from the middle: a text's start is often front matter, and its end is the
    part most like the validation text, so the most costly to lose.
    """

    def __init__(self, tokens: Tokens, hold_out: float, limit: int | None = None) -> None:
        size = min(max(int(hold_out * len(tokens)), MIN_HELD_OUT), len(tokens) // 2)
        size = size if hold_out else 0
        self._tokens, self._gap = tokens, (len(tokens) - size) // 2
        self._skipped = max(len(tokens) - size - limit, 0) if limit else 0
        self.held_out = tokens[self._gap : self._gap + size]

    def __len__(self) -> int:
        return len(self._tokens) - len(self.held_out) - self._skipped

    def __getitem__(self, places: Tokens) -> Tokens:
        places = places + self._skipped
        return self._tokens[places + (places >= self._gap) * len(self.held_out)]

    def joined(self) -> Tokens:
        """A copy, as one array."""
        before = self._tokens[self._skipped : self._gap]
        after = self._tokens[max(self._skipped, self._gap) + len(self.held_out) :]
        return np.concatenate([before, after])
