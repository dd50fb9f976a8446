"""Finding a model by its name or its folder."""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.folders import MODELS
from lmlab.core.params import Params, Runtime
from lmlab.core.stored import Stored
from lmlab.pretrained.hub import is_pretrained

PARAMS = Path("params.yaml")


def known_models() -> list[str]:
    return Params().get("models", list[str]) if PARAMS.exists() else []


def runtime() -> Runtime:
    """The lab's, so that a score from the shell equals the pipeline's."""
    return Params().get("runtime", Runtime) if PARAMS.exists() else Runtime()


def unknown(model: str) -> LabError:
    known = ", ".join(known_models()) or "none, as there is no params.yaml here"
    return LabError(f"{model} is neither a model folder nor a known model (known: {known})")


def refuse_stale(output: Path, target: str, otherwise: str = "") -> None:
    """A name stands for what params.yaml now says, so an older output must not answer for it."""
    if Path("dvc.yaml").exists():
        from lmlab.pipeline import status  # DVC is slow to import

        status.refuse_stale(output, target, otherwise)


def is_outside(model: str | Path) -> bool:
    """Whether it is a Hugging Face checkpoint, and not one of ours."""
    return model not in known_models() and is_pretrained(model)


def read_model(model: str | Path) -> tuple[Stored, Path]:
    """By a folder, as it is; by a name, only if it is up to date."""
    if is_outside(model):
        from lmlab.pretrained.loading import read_pretrained  # it imports torch

        return read_pretrained(model), Path(model)
    stored = Stored.read(folder := model_folder(model))
    if model in known_models():
        refuse_stale(folder, str(model), f", or name the folder {folder.as_posix()}")
    return stored, folder


def model_folder(model: str | Path) -> Path:
    if model in known_models():
        if not (MODELS / model).is_dir():
            raise LabError(f"{model} has not been built; run `lmlab repro {model}`")
        return MODELS / model
    if not Path(model).is_dir():
        raise unknown(str(model))
    return Path(model)
