"""Choosing an export's format from the model and the path."""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import Metadata, SavedModel, needs_users_code
from lmlab.export.arpa import write_arpa
from lmlab.ngram.model import NgramModel
lazy from lmlab.export.gguf_file import write_gguf
lazy from lmlab.export.huggingface import write_huggingface

LONG_RUN = 16  # tokens; most runs of this length occur once, so they join up into the text


def _longest_ngram(config: Metadata) -> int:
    own = config["params"]["order"] if config["kind"] == "ngram" else 0
    return max([own, *map(_longest_ngram, config.get("members", []))])


def holds_text(saved: SavedModel) -> bool:
    """Whether it stores long runs of its training text: all of it, or n-grams of a high order."""
    texts = [array for name, array in saved.arrays.items() if name.endswith("counts._extra_state")]
    return max([_longest_ngram(saved.config), *map(len, texts)]) >= LONG_RUN


def _refuse_to_replace(path: Path) -> None:
    if path.exists(follow_symlinks=False):
        raise LabError(f"{path} already exists; give another name, or delete it")


def export(saved: SavedModel, model: LanguageModel, name: str, path: Path, with_text: bool) -> None:
    if needs_users_code(saved.config):
        raise LabError(f"{name} needs its user's code, which an export cannot hold")
    if holds_text(saved) and not with_text:
        raise LabError(
            f"{name} holds its training text word for word, and so would the export; add "
            "--with-text (with_text=True) if that may be shared, or train with --recipe llama"
        )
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
