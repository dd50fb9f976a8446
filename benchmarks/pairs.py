"""GPT-2 on minimal pairs, from blimp.jsonl in the folder that LMLAB_MIRROR names."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.harness import race, show
from benchmarks.networks import RUNTIME
from benchmarks.pretrained import GPT2, _ours, _theirs
from lmlab.nets.device import arithmetic
from lmlab.tokenizers.tokens import encode

BATCH_SIZES = (8, 16, 32, 64, 128)


def _file():
    return Path(os.environ["LMLAB_MIRROR"], "blimp.jsonl")


def _sentences():
    lines = _file().read_text("utf-8").splitlines()
    return [json.loads(line)[key] for line in lines for key in ("sentence_good", "sentence_bad")]


def _encoded(model, sentences):
    return [np.append(model.primer, encode(model.tokenizer, text)) for text in sentences]


def _our_pairs(precision):
    """From the file to the accuracy. The peer is handed its tokens."""
    return partial(_ours(GPT2, precision).pairs, _file())


def _their_bits(sentences, precision, size):
    """In padded batches of like lengths. The padding follows the text, so it needs no mask."""
    rows = [torch.from_numpy(row).long() for row in _encoded(_ours(GPT2).raw, sentences)]
    model = _theirs(GPT2, precision)

    @torch.inference_mode()
    def work():
        nats = torch.zeros(len(rows))
        for batch in torch.tensor([len(row) for row in rows]).argsort().split(size):
            tokens = pad_sequence([rows[i] for i in batch], batch_first=True, padding_value=-100)
            logits = model(tokens[:, :-1].clamp(min=0), use_cache=False).logits.float()
            targets = tokens[:, 1:].flatten()
            each = torch.nn.functional.cross_entropy(
                logits.flatten(0, 1), targets, reduction="none"
            )
            nats[batch] = each.view(len(batch), -1).sum(1)
        return nats.numpy() / np.log(2)

    return work


def _best_size(sentences, precision):
    """On as many sentences of the usual length as the largest batch holds."""
    by_length = sorted(sentences, key=len)
    sample = by_length[len(sentences) // 2 :][: max(BATCH_SIZES)]
    times = race({size: partial(_their_bits, sample, precision, size) for size in BATCH_SIZES}, 1)
    return min(times, key=lambda size: times[size].seconds)


def pairs():
    sentences = _sentences()
    for precision in sorted({"fp32", arithmetic(RUNTIME)["precision"]}):  # bf16 if it is native
        size = _best_size(sentences, precision)
        sides = {
            "lmlab": partial(_our_pairs, precision),
            f"transformers, {size} a batch": partial(_their_bits, sentences, precision, size),
        }
        count = len(sentences) // 2
        show(f"GPT-2 on {count:,} pairs, in {precision}", race(sides, 1), count, "pairs/s")
