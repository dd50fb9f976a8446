"""Scoring and sampling with GPT-2 and SmolLM, which are downloaded from the hub."""

import shutil
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

from benchmarks.harness import race, show
from benchmarks.networks import RUNTIME
from benchmarks.text import texts
from lmlab.models.model import Model
from lmlab.models.pretrained.loading import read_pretrained
from lmlab.nets.device import prepare
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM-135M"
CHARACTERS = {GPT2: 5_500, SMOLLM: 8_000}  # a window and a few strides
SAMPLED = 32
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}


def _corpus():
    return next(iter(texts().values()))


def _ours(source, precision="fp32"):
    name = source if Path(source).is_dir() else f"hf:{source}"
    model = Model(read_pretrained(name), RUNTIME, name)
    if precision == "bf16":
        model.raw.round_to_bf16()
    return model


def _theirs(source, precision):
    """At its best: with our allocator settings, fused attention and a fused GELU."""
    prepare(RUNTIME)
    config = transformers.AutoConfig.from_pretrained(source)
    config.activation_function = "gelu_pytorch_tanh"
    dtype = PRECISIONS[precision]
    return transformers.AutoModelForCausalLM.from_pretrained(source, config=config, dtype=dtype)


def _sides(ours, theirs, *arguments):
    makers = {"lmlab": ours, "transformers": theirs}
    pairs = product(reversed(PRECISIONS), makers)
    return {f"{name}, {p}": partial(makers[name], *arguments, p) for p, name in pairs}


def _our_score(source, text, precision):
    return partial(_ours(source, precision).score_text, text)


def _their_score(source, text, precision):
    """The same windows as ours, with logits only where they are needed."""
    model, tokenizer = _theirs(source, precision), _ours(source).raw.tokenizer
    window = model.config.max_position_embeddings

    @torch.inference_mode()
    def work():
        tokens = np.concatenate([[model.config.bos_token_id], *tokenizer.encode([text])])
        tokens, done = torch.from_numpy(tokens), 0
        for start in range(0, len(tokens), window // 4):
            part = tokens[start : start + window + 1]
            if new := start + len(part) - 1 - done:
                logits = model(part[None, :-1], use_cache=False, logits_to_keep=new).logits
                torch.nn.functional.cross_entropy(logits[0].float(), part[-new:])
                done += new

    return work


def _race_scores(title, source, text, rounds):
    sides = _sides(_our_score, _their_score, source, text)
    show(title, race(sides, rounds), len(text), "characters/s")


def pretrained_scoring():
    for source, count in CHARACTERS.items():
        _race_scores(f"{source} on {count:,} characters", source, _corpus()[:count], 2)


def pretrained_megabyte():
    """GPT-2's vocabulary and context on a tiny body, so that the head sets the time."""
    with TemporaryDirectory() as folder:
        tiny = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=1)
        transformers.GPT2LMHeadModel(tiny).save_pretrained(folder)
        shutil.copy(hf_hub_download(GPT2, "tokenizer.json"), folder)
        _race_scores("A vocabulary of 50,257 on 1 MB", folder, _corpus()[:1_000_000], 1)


def pretrained_sampling():
    def ours(source, precision):
        model, prompts = _ours(source, precision).raw, np.zeros((1, 1), int)
        return lambda: list(generate(model, prompts, SAMPLED, Sampler()))

    def theirs(source, precision):
        prompts = torch.zeros(1, 1, dtype=torch.long)
        options = {"min_new_tokens": SAMPLED, "max_new_tokens": SAMPLED, "pad_token_id": 1}
        options |= {"do_sample": True, "top_k": 0, "attention_mask": prompts + 1}
        return partial(_theirs(source, precision).generate, prompts, **options)

    for source in CHARACTERS:
        sides = _sides(ours, theirs, source)
        show(f"Sampling {SAMPLED} tokens from {source}", race(sides, 3), SAMPLED, "tokens/s")
