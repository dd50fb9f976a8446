"""Finding a model by its name or its folder."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from lmlab.core.errors import LabError
from lmlab.core.folders import MODELS, seed_folders
from lmlab.core.ideas import Idea
from lmlab.core.params import Json, Params, Runtime, parse
from lmlab.core.saved import SavedModel
from lmlab.core.threads import spin_briefly, thread_limit
from lmlab.lab.destination import UNFINISHED
from lmlab.models.loading import build, extended
from lmlab.models.model import File, Model
from lmlab.models.pretrained.hub import is_pretrained
lazy from lmlab.lab.pipeline import status
lazy from lmlab.models.pretrained.loading import read_pretrained

PARAMS = Path("params.yaml")
PRETRAINED_THREADS = 8  # at most; such a model is large enough to use them
PACKAGE = Path(__file__).resolve().parents[1]


def known_models() -> list[str]:
    return Params().models() if PARAMS.exists() else []


def unknown(model: str) -> LabError:
    known = ", ".join(known_models()) or "none, as there is no params.yaml here"
    return LabError(f"{model} is neither a model folder nor a known model (known: {known})")


def refuse_stale(output: Path, target: str, otherwise: str = "") -> None:
    """A name stands for what params.yaml now says, so an older output must not answer for it."""
    if Path("dvc.yaml").exists():
        status.refuse_stale(output, target, otherwise)


def is_outside(model: File) -> bool:
    """Whether it is a Hugging Face model, and not one of ours."""
    return is_pretrained(model) and model not in known_models()


def model_folder(model: File) -> Path:
    if model in known_models():
        if not (MODELS / model).is_dir():
            raise LabError(f"{model} has not been built; run `lmlab repro {model}`")
        return MODELS / model
    if not Path(model).is_dir():
        raise unknown(str(model))
    if any(Path(model).glob(f"{UNFINISHED}*")) and not Path(model, "config.json").exists():
        raise LabError(f"the training of {model} is unfinished; the same `lmlab train` resumes it")
    return Path(model)


def read_model(model: File) -> tuple[SavedModel, Path]:
    """By a folder, as it is; by a name, only if it is up to date."""
    if is_outside(model):
        return read_pretrained(model), Path(model)
    saved = SavedModel.read(folder := model_folder(model))
    if folder != Path(model):
        refuse_stale(folder, str(model), f", or name the folder {folder.as_posix()}")
    return saved, folder


def _other_source() -> str:
    own = Path("src/lmlab")
    if not own.is_dir() or own.samefile(PACKAGE):
        return ""
    return (
        f". This is the lmlab in {PACKAGE}; to use the lab's own source, "
        "start Python with PYTHONPATH=src"
    )


def load(
    model: File, extend: Json | None = None, precision: str = "fp32", idea: File | None = None
) -> Model:
    """A model of the lab in this folder, any model folder, or `hf:OWNER/NAME`.

    `extend` lengthens a RoPE model's context: `{"method": "yarn", "factor": 4}`.
    A `precision` of bf16 makes a large network faster, and its results less exact.
    `idea` is the file that the network was trained with, if params.yaml does not name it.
    """
    precision = parse(Literal["fp32", "bf16"], precision, "precision")
    spin_briefly()
    saved, folder = read_model(model)
    saved = replace(saved, idea=Idea.read(Path(idea)) if idea else None)
    # The lab's, so that a score from the shell equals the pipeline's.
    runtime = Params().get("runtime", Runtime) if PARAMS.exists() else Runtime()
    threads = PRETRAINED_THREADS if is_outside(model) else runtime.threads
    runtime = runtime.model_copy(update={"threads": min(threads, thread_limit())})
    try:
        if extend and "probe" in saved.config:
            build(saved, runtime)  # the probe is of the model as it was trained
        loaded = Model(extended(saved, extend), runtime, folder.resolve().name)
    except (KeyError, TypeError, ValueError, RuntimeError, IndexError) as error:
        reason = " ".join(f"{error!r}".split())[:200]
        raise LabError(
            f"the files of {folder} do not make a model: {reason}{_other_source()}"
        ) from error
    except LabError as error:
        raise type(error)(f"{error}{_other_source()}") from None
    if precision == "bf16":
        loaded.round_to_bf16()
    return loaded


def load_seeds(model: str) -> list[Model]:
    later = [] if is_outside(model) else seed_folders(model_folder(model))[1:]
    return [load(model), *map(load, later)]
