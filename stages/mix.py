"""Interpolate two models, with weights fitted on text that neither was trained on."""

import numpy as np

from lmlab.core.folders import MODELS, Stored
from lmlab.core.params import Params, Runtime
from lmlab.core.stage import run
from lmlab.corpus.parts import TRAIN, hold_out, stored_blocks
from lmlab.inference.loading import build
from lmlab.inference.mixture import MixtureConfig, combine, fit_weights, shared_slice
from lmlab.scoring.windows import sliding, token_bits
from lmlab.tokenizers.tokens import primed


def main(params: Params, name: str) -> None:
    config = params.get(f"mixtures.{name}", MixtureConfig)
    stored = [Stored.read(MODELS / member) for member in config.members]
    share = shared_slice(name, stored)
    members = [build(each, params.get("runtime", Runtime)) for each in stored]
    train = primed(members[0].tokenizer, members[0].primer, stored_blocks(TRAIN))
    tokens = hold_out(train, share)[1]
    bits = [token_bits(sliding(member, tokens), tokens) for member in members]
    combine(stored, fit_weights(np.stack(bits)), config).write(MODELS / name)


if __name__ == "__main__":
    run(main)
