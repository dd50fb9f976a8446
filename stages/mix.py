"""Interpolate two models, with weights fitted on text that neither was trained on."""

from pathlib import Path

import numpy as np

from lmlab.core.files import stored_blocks
from lmlab.core.folders import MODELS, RECORD, TRAIN
from lmlab.core.params import Params, Runtime
from lmlab.core.stored import Stored, write_seeds
from lmlab.inference.loading import build
from lmlab.mixtures.fitting import MixtureConfig, combine, fit_weights, paired_seeds, shared_params
from lmlab.process.stage import run
from lmlab.scoring.windows import sliding, token_bits
from lmlab.tokenizers.held_out import TrainingTokens
from lmlab.tokenizers.tokens import primed


def mix(name: str, stored: list[Stored], config: MixtureConfig, runtime: Runtime) -> Stored:
    shared = shared_params(name, [each.config["params"] for each in stored])
    members = [build(each, runtime) for each in stored]
    train = primed(members[0].tokenizer, members[0].primer, stored_blocks(TRAIN))
    tokens = TrainingTokens(train, shared["hold_out"]).held_out[: config.max_tokens]
    bits = [token_bits(sliding(member, tokens), tokens) for member in members]
    return combine(stored, fit_weights(np.stack(bits)), config.model_dump() | shared)


def main(params: Params, name: str) -> Path:
    config, runtime = params.get(f"mixtures.{name}", MixtureConfig), params.get("runtime", Runtime)
    pairs = paired_seeds([MODELS / member for member in config.members])
    write_seeds([mix(name, pair, config, runtime) for pair in pairs], MODELS / name)
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
