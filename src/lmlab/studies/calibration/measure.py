"""Calibration in disjoint windows, and what a fitted temperature changes."""

from pydantic import PositiveInt

from lmlab.analysis.calibration import all_candidates, temperature_scaling, token_columns
from lmlab.core.files import Json
from lmlab.core.params import Config
from lmlab.scoring.tables import join, write_table
from lmlab.scoring.windows import disjoint, with_targets
from lmlab.studies.job import Job
from lmlab.studies.subject import open_model, require, tokens_of

SUBJECTS = "models"


class Settings(Config):
    block: PositiveInt = 1024  # tokens; alternate blocks fit each other's temperature
    max_tokens: PositiveInt = 1 << 17


def measure(job: Job, settings: Settings) -> Json:
    model = open_model(job)
    tokens = tokens_of(model)
    require(len(tokens), 4 * settings.block)
    tokens = tokens[: max(settings.max_tokens, 4 * settings.block)]
    table = join(token_columns(*pair) for pair in with_targets(disjoint(model, tokens), tokens))
    write_table(table, job.folder / "tokens.parquet")
    return all_candidates(table) | temperature_scaling(table, settings.block)
