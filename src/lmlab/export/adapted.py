"""The folder of a model that `transformers` has no class for. adapter.py runs it."""

import json

from lmlab.core.params import Json
from lmlab.core.protocol import LanguageModel
from lmlab.core.saved import FORMAT, Arrays, SavedModel, migrated, refuse_newer

MODEL_TYPE, MODULE = "lmlab", "modeling_lmlab"
CODE = '''"""This model runs on the lmlab package, which must be installed."""

from lmlab.export import adapter


class LmlabConfig(adapter.LmlabConfig):
    pass


class LmlabForCausalLM(adapter.LmlabForCausalLM):
    config_class = LmlabConfig
'''


def adapt(saved: SavedModel, model: LanguageModel) -> tuple[Json, Arrays]:
    """The config and the weights."""
    # A module's attributes cannot hold dots.
    arrays = {name.replace(".", ":"): array for name, array in saved.arrays.items()}
    ours = {"format": FORMAT, "config": saved.config, "tokenizer": saved.tokenizer}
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


def unpack(packed: str, arrays: Arrays) -> SavedModel:
    """The inverse of `adapt`."""
    ours = json.loads(packed)
    refuse_newer(ours["format"], "the model")
    arrays = {name.replace(":", "."): array for name, array in arrays.items()}
    config = migrated(ours["config"], ours["format"], ours["tokenizer"])
    return SavedModel(config, arrays, ours["tokenizer"])
