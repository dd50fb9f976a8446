"""Interpolate two models, with weights fitted on text that neither was trained on."""

import numpy as np

from lmlab.core.files import stored_blocks
from lmlab.core.folders import MODELS, TRAIN
from lmlab.core.params import Params, Runtime
from lmlab.core.stored import Stored
from lmlab.inference.loading import build
from lmlab.mixtures.fitting import MixtureConfig, combine, fit_weights, shared_params
from lmlab.process.stage import run
from lmlab.scoring.windows import sliding, token_bits
from lmlab.tokenizers.held_out import TrainingTokens
from lmlab.tokenizers.tokens import primed


def main(params: Params, name: str) -> None:
    config = params.get(f"mixtures.{name}", MixtureConfig)
    stored = [Stored.read(MODELS / member) for member in config.members]
    shared = shared_params(name, [each.config["params"] for each in stored])
    members = [build(each, params.get("runtime", Runtime)) for each in stored]
    train = primed(members[0].tokenizer, members[0].primer, stored_blocks(TRAIN))
    tokens = TrainingTokens(train, shared["hold_out"]).held_out[: config.max_tokens]
    bits = [token_bits(sliding(member, tokens), tokens) for member in members]
    combine(stored, fit_weights(np.stack(bits)), config.model_dump() | shared).write(MODELS / name)


if __name__ == "__main__":
    run(main)
