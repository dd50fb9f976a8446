"""A score that a notebook shows as its text, shaded by surprise."""

from collections.abc import Iterable

from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.export.page import HINT, fragment
from lmlab.scoring.tables import Columns, Score
from lmlab.scoring.texts import Text
from lmlab.scoring.windows import sliding

MOST_SHOWN = 2000  # tokens; a notebook stores its outputs


def in_words(score: Score) -> str:
    if score.unknown:
        return f"a perplexity of {score.perplexity:,.2f} a word"
    return f"{score.bpc:.4f} bits a character"


class ShadedScore(Score):
    __slots__ = ("_model", "_shown")  # apart from the figures, which are all that is compared
    _model: LanguageModel
    _shown: Tokens

    @classmethod
    def of(cls, text: Text, rows: Iterable[Columns] | None = None) -> "ShadedScore":
        score = cls(**vars(text.score(rows)))
        score._model, score._shown = text.model, text.tokens[: 1 + MOST_SHOWN].copy()
        return score

    def _repr_html_(self) -> str:
        part = f", of which the first {MOST_SHOWN:,} are shown" * (self.tokens > MOST_SHOWN)
        text = fragment(sliding(self._model, self._shown), self._model.tokenizer, self._shown)
        return f"<p>Scored {in_words(self)} over {self.tokens:,} tokens{part}. {HINT}</p>{text}"
