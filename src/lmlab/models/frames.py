"""What any model says of a text, as tables for pandas."""

import numpy as np
lazy from pandas import DataFrame

from lmlab.core.protocol import Floats, LanguageModel
from lmlab.ngram.model import NgramModel
from lmlab.report.page import spelling
from lmlab.scoring.tables import Columns


def _vocabulary(model: LanguageModel) -> DataFrame:
    frame = DataFrame({"text": [spelling(piece) for piece in model.tokenizer.pieces]})
    return frame.rename_axis("token")


def _ranked(frame: DataFrame, column: str, count: int | None) -> DataFrame:
    return frame.sort_values(column, ascending=False, kind="stable")[:count]


def _after(model: LanguageModel, tokens: list[int]) -> Floats:
    window = tokens[-(model.context or len(tokens)) :]
    return np.exp(model.predict(np.array([window]), last=1)[0, 0])


def next_tokens(model: LanguageModel, tokens: list[int], count: int | None) -> DataFrame:
    frame = _vocabulary(model).assign(probability=_after(model, tokens))
    return _ranked(frame, "probability", count)


def by_order(model: NgramModel, tokens: list[int], count: int | None) -> DataFrame:
    """Order n reads the last n - 1 tokens, and refines what order n - 1 gave."""
    frame = _vocabulary(model)
    frame["order 1"] = np.exp(model.base[0])
    for length in range(1, min(len(model.levels) - 1, len(tokens)) + 1):
        frame[f"order {length + 1}"] = _after(model, tokens[-length:])
    return _ranked(frame, frame.columns[-1], count)


def token_table(model: LanguageModel, columns: Columns) -> DataFrame:
    texts = _vocabulary(model)["text"].to_numpy()
    frame = DataFrame({"text": texts[columns["token"]]} | columns)
    return frame.assign(top_text=texts[columns["top"]])
