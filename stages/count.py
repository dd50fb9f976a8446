"""Fit one count model."""

from pathlib import Path

from lmlab.core.folders import MODELS, RECORD
from lmlab.core.params import Params
from lmlab.lab.stage.main import run
from lmlab.ngram.smoothing import NgramConfig, fit
from lmlab.tokenizers.tokens import Dataset


def main(params: Params, name: str) -> Path:
    config = params.get(f"ngrams.{name}", NgramConfig)
    model = fit(Dataset.open(config.tokenizer), config)
    model.write(MODELS / name)
    if orders := model.config["fallback_orders"]:
        print(f"{name}: the counts give no usable discount at orders {orders}; used fixed ones")
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
