"""Kneser-Ney's loss against its order."""

from pydantic import PositiveInt

from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.inference.loading import build
from lmlab.ngram.smoothing import NgramConfig, Order, Smoothing, fit
from lmlab.scoring.tables import token_rows, total
from lmlab.scoring.windows import sliding
from lmlab.studies.job import Job
from lmlab.tokenizers.tokens import Dataset

SUBJECTS = "tokenizers"


class Settings(Config):
    highest: Order = 8
    max_tokens: PositiveInt = 1 << 17  # of the validation text


def measure(job: Job, settings: Settings) -> Json:
    data = Dataset.open(job.name)
    valid = data.valid[: settings.max_tokens]

    def bpc(smoothing: Smoothing, order: int) -> float:
        config = NgramConfig(tokenizer=job.name, smoothing=smoothing, order=order)
        model = build(fit(data, config), job.runtime)
        return total(data.tokenizer, token_rows(data.tokenizer, sliding(model, valid), valid)).bpc

    orders = range(1, settings.highest + 1)
    return {
        "plain": {str(order): bpc("kneser-ney", order) for order in orders},
        "modified": {str(order): bpc("modified-kneser-ney", order) for order in orders},
        "share_scored": len(valid) / len(data.valid),
    }
