"""Fit one count model."""

from lmlab.core.folders import MODELS
from lmlab.core.params import Params
from lmlab.ngram.smoothing import NgramConfig, fit
from lmlab.process.stage import run
from lmlab.tokenizers.tokens import Dataset


def main(params: Params, name: str) -> None:
    config = params.get(f"ngrams.{name}", NgramConfig)
    model = fit(Dataset.open(config.tokenizer), config)
    model.write(MODELS / name)
    if orders := model.config["fallback_orders"]:
        print(f"{name}: the counts give no usable discount at orders {orders}; used fixed ones")


if __name__ == "__main__":
    run(main)
