"""The folder of a model that `transformers` has no class for. adapter.py runs it."""

import json

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.protocol import LanguageModel
from lmlab.core.stored import FORMAT, Arrays, Stored

MODEL_TYPE, MODULE = "lmlab", "modeling_lmlab"
CODE = '''"""This model runs on the lmlab package, which must be installed."""

from lmlab.export import adapter


class LmlabConfig(adapter.LmlabConfig):
    pass


class LmlabForCausalLM(adapter.LmlabForCausalLM):
    config_class = LmlabConfig
'''


def adapt(stored: Stored, model: LanguageModel) -> tuple[Json, Arrays]:
    """The config and the weights."""
    # A module's attributes cannot hold dots.
    arrays = {name.replace(".", ":"): array for name, array in stored.arrays.items()}
    ours = {"format": FORMAT, "config": stored.config, "tokenizer": stored.tokenizer}
    config = {
        "architectures": ["LmlabForCausalLM"],
        "model_type": MODEL_TYPE,
        "auto_map": {
            "AutoConfig": f"{MODULE}.LmlabConfig",
            "AutoModelForCausalLM": f"{MODULE}.LmlabForCausalLM",
        },
        "vocab_size": len(model.tokenizer.pieces),
        "use_cache": False,
        "num_hidden_layers": 0,  # of the cache, for callers that insist on one
        "arrays": {name: [array.dtype.name, array.shape] for name, array in arrays.items()},
        "lmlab": json.dumps(ours),  # as one string, which `transformers` leaves alone
    }
    if model.context:
        config["max_position_embeddings"] = model.context
    return config, {f"arrays.{name}": array for name, array in arrays.items()}


def unpack(packed: str, arrays: Arrays) -> Stored:
    """The inverse of `adapt`."""
    ours = json.loads(packed)
    if ours["format"] > FORMAT:
        raise LabError(f"the model has format {ours['format']}; upgrade lmlab")
    arrays = {name.replace(":", "."): array for name, array in arrays.items()}
    return Stored(ours["config"], arrays, ours["tokenizer"])
