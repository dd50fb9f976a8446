"""Variants of one network, trained and scored in one process."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Params, Runtime, merge
from lmlab.inference.network import NetworkModel
from lmlab.scoring.tables import token_rows, total, written
from lmlab.scoring.windows import disjoint
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.fitting import fit
from lmlab.training.resume import Checkpoint
from lmlab.training.settings import NetworkConfig, resolve


def variants(params: Params, name: str) -> dict[str, NetworkConfig]:
    where = f"sweeps.{name}.variants"
    entries = params.get(where, Annotated[dict[str, Json], Field(min_length=1)])
    base = {k: v for k, v in params.get(f"sweeps.{name}", Json).items() if k != "variants"}
    configs = {}
    for label, entry in entries.items():
        config = configs[label] = resolve(params, merge(base, entry), f"{where}.{label}")
        if "recipe" in entry or config.train.processes * config.train.machines > 1:
            raise LabError(f"{where}.{label}: a sweep has one recipe and runs in one process")
    return configs


def run_variant(config: NetworkConfig, runtime: Runtime, stage: str, table: Path) -> Json:
    data = Dataset.open(config.tokenizer)
    fitted = fit(
        data, config, runtime, Checkpoint(stage, config, runtime, data, at_end=True), table.stem
    )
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
