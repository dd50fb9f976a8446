"""Where a Hugging Face checkpoint is: in a local folder, or on the hub as `hf:OWNER/NAME`."""

import re
from pathlib import Path

from pydantic import field_validator

from lmlab.core.errors import LabError
from lmlab.core.files import read_json
from lmlab.core.params import Config
from lmlab.tokenizers.pretrained import extra

PREFIX = "hf:"
CONFIG, TOKENIZER = "config.json", "tokenizer.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"  # whole, or in shards
_NAME = re.compile(r"hf:(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?")


class PretrainedConfig(Config):
    """An entry under `pretrained` in params.yaml."""

    model: str
    revision: str

    @field_validator("model")
    @classmethod
    def _on_the_hub(cls, model: str) -> str:
        if "@" in model or not _NAME.fullmatch(model):
            raise ValueError("must be of the form hf:OWNER/NAME")
        return model

    @field_validator("revision")
    @classmethod
    def _a_commit(cls, revision: str) -> str:
        if not re.fullmatch("[0-9a-f]{40}", revision):
            raise ValueError("must be the 40 digits of a commit, since a branch or a tag can move")
        return revision

    @property
    def pinned(self) -> str:
        return f"{self.model}@{self.revision}"


def is_pretrained(model: str | Path) -> bool:
    if str(model).startswith(PREFIX):
        return True
    config = read_json(file) if (file := Path(model, CONFIG)).is_file() else None
    return isinstance(config, dict) and "model_type" in config and "format" not in config


def locate(model: str | Path, files: list[str]) -> tuple[Path, str]:
    """A folder with such of the files as exist, and a name for exactly this checkpoint."""
    if not str(model).startswith(PREFIX):
        return Path(model), Path(model).resolve().name
    if not (name := _NAME.fullmatch(str(model))):
        raise LabError(f"{model} is not of the form hf:OWNER/NAME or hf:OWNER/NAME@REVISION")
    hub = extra("huggingface_hub")
    repository, revision = name["repository"], name["revision"]
    try:
        folder = Path(hub.snapshot_download(repository, revision=revision, allow_patterns=files))
    except hub.errors.LocalEntryNotFoundError:
        raise LabError(
            f"cannot download {model}, and it is not in Hugging Face's cache; "
            "check the name and the network, or give a local folder"
        ) from None
    except (hub.errors.HfHubHTTPError, hub.errors.HFValidationError) as error:
        raise LabError(
            f"the hub does not give {model} ({type(error).__name__}); "
            "check the name, and for a private model run `hf auth login`"
        ) from None
    return folder, f"{PREFIX}{repository}@{folder.name}"  # a snapshot is named after its commit
