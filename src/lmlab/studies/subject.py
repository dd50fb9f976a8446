"""The model that a study is about, and the text to try it on."""

from pathlib import Path

from lmlab.core.errors import TextTooShort
from lmlab.core.files import Json, stored_blocks
from lmlab.core.folders import MODELS, VALID
from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.core.stored import Stored
from lmlab.inference.loading import build, extended
from lmlab.studies.job import Job
from lmlab.tokenizers.tokens import primed


def open_model(job: Job, extension: Json | None = None) -> LanguageModel:
    return build(extended(Stored.read(MODELS / job.name), extension), job.runtime)


def tokens_of(model: LanguageModel, part: Path = VALID) -> Tokens:
    return primed(model.tokenizer, model.primer, stored_blocks(part))


def require(have: int, need: int, unit: str = "tokens") -> None:
    if have < need:
        raise TextTooShort(f"it needs {need:,} {unit} of validation text, and there are {have:,}")
