"""Variants of one network, trained and scored in one process."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Config, Params, Runtime, merge
from lmlab.inference.network import NetworkModel
from lmlab.scoring.tables import token_rows, total, written
from lmlab.scoring.windows import disjoint
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.fitting import fit
from lmlab.training.resume import Checkpoint
from lmlab.training.settings import NetworkConfig, resolve


class Sweep(Config):
    """Its other keys are those of a network, which each variant is laid over."""

    model_config = ConfigDict(extra="allow")
    variants: dict[str, Json] = Field(min_length=1)
    max_tokens: Annotated[int, Field(ge=1000)] | None = None  # to train on the text's end alone


def variants(params: Params, name: str) -> dict[str, NetworkConfig]:
    sweep, where = params.get(f"sweeps.{name}", Sweep), f"sweeps.{name}.variants"
    configs = {}
    for label, entry in sweep.variants.items():
        config = resolve(params, merge(sweep.model_extra, entry), f"{where}.{label}")
        if "recipe" in entry or config.train.processes * config.train.machines > 1:
            raise LabError(f"{where}.{label}: a sweep has one recipe and runs in one process")
        configs[label] = config
    return configs


def run_variant(
    config: NetworkConfig, sweep: Sweep, runtime: Runtime, stage: str, table: Path
) -> Json:
    data = Dataset.open(config.tokenizer)
    data = replace(data, train=data.train[-(sweep.max_tokens or 0) :])
    checkpoint = Checkpoint(stage, config, runtime, data, at_end=True)
    fitted = fit(data, config, runtime, checkpoint, table.stem)
    model = NetworkModel(fitted.model, data.tokenizer, runtime)
    rows = token_rows(data.tokenizer, disjoint(model, data.valid), data.valid)
    score = total(data.tokenizer, written(rows, table))
    return fitted.model.config | {
        "bpc_windows": score.bpc,
        "perplexity": score.perplexity,
        "vocab_size": len(data.tokenizer.pieces),
        "context": model.context,
        "training": fitted.record,
    }
