"""The model that a study is about, and the text to try it on."""

from pathlib import Path

from lmlab.core.errors import TextTooShort
from lmlab.core.files import read_json, stored_blocks
from lmlab.core.folders import MODELS, VALID, seed_folder, seed_folders
from lmlab.core.params import Json
from lmlab.core.protocol import LanguageModel, Tokens
from lmlab.core.saved import SavedModel, trained_networks
from lmlab.core.study import StudyEntry
from lmlab.models.loading import build, extended
from lmlab.tokenizers.tokens import primed


def read_model(entry: StudyEntry, extension: Json | None = None, seed: int = 0) -> SavedModel:
    return extended(SavedModel.read(seed_folder(MODELS / entry.name, seed)), extension)


def open_model(entry: StudyEntry, extension: Json | None = None, seed: int = 0) -> LanguageModel:
    return build(read_model(entry, extension, seed), entry.runtime)


def seeds_of(entry: StudyEntry) -> range:
    return range(len(seed_folders(MODELS / entry.name)))


def is_seeded(entry: StudyEntry) -> bool:
    """Whether another seed would give another model, as it would not for a pretrained one."""
    return bool(trained_networks(read_json(MODELS / entry.name / "config.json")))


def tokens_of(model: LanguageModel, part: Path = VALID) -> Tokens:
    return primed(model.tokenizer, model.primer, stored_blocks(part))


def require(have: int, need: int, unit: str = "tokens") -> None:
    if have < need:
        raise TextTooShort(f"it needs {need:,} {unit} of validation text, and there are {have:,}")
