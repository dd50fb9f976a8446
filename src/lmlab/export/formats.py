"""Choosing an export's format from the model and the path."""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import SavedModel, needs_users_code
from lmlab.export.arpa import write_arpa
from lmlab.ngram.model import NgramModel
lazy from lmlab.export.gguf_file import write_gguf
lazy from lmlab.export.huggingface import write_huggingface


def _refuse_to_replace(path: Path) -> None:
    if path.exists(follow_symlinks=False):
        raise LabError(f"{path} already exists")


def export(saved: SavedModel, model: LanguageModel, name: str, path: Path, with_text: bool) -> None:
    if needs_users_code(saved.config):
        raise LabError(f"{name} needs its user's code, which an export cannot hold")
    if path.suffix.lower() == ".gguf":
        _refuse_to_replace(path)
        write_gguf(saved, model, path)
    elif isinstance(model, NgramModel):
        _refuse_to_replace(path)
        if "kneser-ney" not in (smoothing := saved.config["params"]["smoothing"]):
            raise LabError(f"smoothing: {smoothing} cannot be exported; only Kneser-Ney can")
        write_arpa(model, path)
    else:
        write_huggingface(saved, model, path.resolve())
