"""Loss by position, over windows that start at random."""

import numpy as np
from pydantic import PositiveInt

from lmlab.analysis.position import by_position, spans
from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.scoring.tables import write_table
from lmlab.scoring.windows import window_bits
from lmlab.studies.job import Job
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "models"


class Settings(Config):
    windows: PositiveInt = 4096
    length: PositiveInt = 128


def measure(job: Job, settings: Settings) -> Json:
    model = open_model(job)
    tokens, length = tokens_of(model), min(settings.length, model.context or settings.length)
    require(len(tokens), 8 * length)
    starts = np.random.default_rng(0).permutation(len(tokens) - length)[: settings.windows]
    bits = window_bits(model, tokens[starts[:, None] + np.arange(length + 1)])
    context = np.tile(np.arange(1, length + 1, dtype=np.int32), len(starts))
    write_table({"context": context, "bits": bits.ravel()}, job.folder / "tokens.parquet")
    return {"windows": len(starts), "bits": by_position(bits, spans(length))}
