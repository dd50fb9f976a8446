"""Kneser-Ney's loss against its order."""

from typing import TypedDict

from pydantic import PositiveInt

from lmlab.core.params import Config
from lmlab.core.study import StudyEntry
from lmlab.ngram.counts import Contexts, Levels, count
from lmlab.ngram.model import NgramModel
from lmlab.ngram.smoothing import MAX_COUNTED, Order, Smoothing, smooth
from lmlab.scoring.tables import model_rows, total_bits
from lmlab.tokenizers.tokens import Dataset, characters_per_token

SUBJECTS = "tokenizers"
PER_CHARACTER = True  # so the tokens must spell the text


class Settings(Config):
    highest: Order = 8
    max_tokens: PositiveInt = 1 << 17  # of the validation text


class Result(TypedDict):
    plain: dict[str, float]  # bits a character, by order
    modified: dict[str, float]
    share_scored: float


def measure(entry: StudyEntry, settings: Settings) -> Result:
    data = Dataset.open(entry.name)
    tokenizer, valid = data.tokenizer, data.valid[: settings.max_tokens]
    characters = int(characters_per_token(tokenizer)[valid[1:]].sum())

    def bpc(contexts: Contexts, levels: Levels, smoothing: Smoothing) -> float:
        model = NgramModel(smooth(contexts, levels, smoothing)[0], tokenizer, data.primer)
        return total_bits(model_rows(model, valid, top=False)) / characters

    plain, modified = {}, {}
    for order in range(1, settings.highest + 1):
        counted = count(data.train[-MAX_COUNTED:], len(tokenizer.pieces), order)
        plain[str(order)] = bpc(*counted, "kneser-ney")
        modified[str(order)] = bpc(*counted, "modified-kneser-ney")
        del counted  # it may take gigabytes
    return {"plain": plain, "modified": modified, "share_scored": len(valid) / len(data.valid)}
