"""Training, scoring and sampling, at char-medium's shape."""

import shutil
from functools import partial

import numpy as np
import torch

from benchmarks import peers
from benchmarks.harness import THREADS, race, show
from benchmarks.peers import CONTEXT, VOCAB
from lmlab.core.params import Runtime, parse
from lmlab.core.saved import SavedModel
from lmlab.models.loading import build
from lmlab.nets.device import prepare
from lmlab.nets.network import Network
from lmlab.nets.size import measure
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate
from lmlab.scoring.windows import sliding, token_bits
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.loop import Batch
from lmlab.training.run import Run
from lmlab.training.settings import NetworkConfig, Plan
from lmlab.training.train import build_loop

RUNTIME = Runtime(threads=THREADS, device="cpu")
GPT2 = {
    "family": "transformer",
    "layers": peers.LAYERS,
    "width": peers.WIDTH,
    "context": CONTEXT,
    "tie": True,
}
LLAMA = GPT2 | {
    "positions": "rope",
    "norm": "rms",
    "bias": False,
    "mlp": {"activation": "swiglu", "ratio": 3},
}
MIXTRAL = LLAMA | {"moe": {"experts": 8, "top_k": 2}}
ROWS = {32: (5, 6), 320: (3, 1)}  # windows in a batch: rounds, and calls in each


def _config(net, rows=1):
    train = {
        "steps": 1,
        "batch": rows,
        "clip": 1.0,
        "optimizer": {"rate": 2e-4, "weight_decay": 0.1},
    }
    return parse(NetworkConfig, {"tokenizer": "char", "net": net, "train": train}, "")


def _batches(rows):
    while True:
        yield torch.randint(VOCAB, (rows, CONTEXT + 1))


def _loop(net, rows):
    """The loop that `train` would build, less its callbacks."""
    tokens = torch.randint(VOCAB, (100_000,)).numpy()
    tokenizer = CharacterTokenizer(map(chr, range(VOCAB)))
    run = Run(_config(net, rows), Dataset(tokenizer, tokens, tokens), RUNTIME)
    prepare(RUNTIME)
    plan = Plan(run.data, run.config.train, run.config.net)
    return build_loop(Network(run.config.net, VOCAB), plan, run, [])


def _gigaflops(net, rows):
    with torch.device("meta"):
        return measure(Network(_config(net).net, VOCAB), rows * CONTEXT, CONTEXT)["flops"] / 1e9


def _our_step(net, rows):
    loop, batches = _loop(net, rows), _batches(rows)
    return lambda: loop.update(Batch(next(batches)))


def baseline_step(rows=32):
    return peers.training_step(peers.Baseline, _batches(rows))


def products():
    def product(dtype):
        return partial(torch.mm, *torch.randn(2, 1024, 1024, dtype=dtype))

    sides = {name: partial(product, getattr(torch, name)) for name in ("bfloat16", "float32")}
    show(
        "The machine: a product of two 1024 x 1024 matrices",
        race(sides, 5, 6),
        2 * 1024**3 / 1e9,
        "GFLOP/s",
    )


def step():
    for rows, turns in ROWS.items():
        for net, others in [
            (GPT2, {"the baseline": peers.Baseline, "transformers GPT-2": peers.gpt2}),
            (LLAMA, {"transformers Llama": peers.llama}),
        ]:
            sides = {"lmlab": partial(_our_step, net, rows)}
            sides |= {n: partial(peers.training_step, b, _batches(rows)) for n, b in others.items()}
            peer = list(others.values())[-1]
            at_best = partial(peers.training_step, peer, _batches(rows), best=True)
            sides["the same, at its best"] = at_best
            if shutil.which("g++"):
                sides["and compiled"] = partial(at_best, compiled=True)
            show(
                f"A training step on {rows} windows",
                race(sides, *turns),
                _gigaflops(net, rows),
                "GFLOP/s",
            )


def moe():
    def ours(net, rows):
        loop, batches = _loop(net, rows), _batches(rows)

        def work():
            objective, _ = loop.loss(loop.model, Batch(next(batches)))
            objective.backward()
            loop.model.zero_grad()

        return work

    def theirs(rows, best):
        model, batches = peers.built(peers.mixtral, best), _batches(rows)
        return lambda: (peers.loss(model, next(batches), best).backward(), model.zero_grad())

    for rows, turns in ROWS.items():
        sides = {
            "lmlab, top 2 of 8": partial(ours, MIXTRAL, rows),
            "lmlab, dense": partial(ours, LLAMA, rows),
            "transformers Mixtral": partial(theirs, rows, False),
            "the same, at its best": partial(theirs, rows, True),
        }
        show(
            f"Forward and backward on {rows} windows",
            race(sides, *turns),
            _gigaflops(MIXTRAL, rows),
            "GFLOP/s",
        )


def _model():
    config = _config(GPT2)
    arrays = {name: t.numpy() for name, t in Network(config.net, VOCAB).state_dict().items()}
    about = {
        "kind": "network",
        "tokenizer_kind": "char",
        "primer": 0,
        "params": config.model_dump(),
    }
    return build(
        SavedModel(about, arrays, CharacterTokenizer(map(chr, range(VOCAB))).to_json()), RUNTIME
    )


def scoring():
    def ours(tokens):
        model = _model()
        return lambda: token_bits(sliding(model, tokens), tokens)

    def theirs(tokens, rows):
        model, stride = peers.built(peers.gpt2, rows > 1).eval(), CONTEXT // 4
        batches = torch.from_numpy(tokens).unfold(0, CONTEXT + 1, stride).split(rows)

        @torch.inference_mode()
        def work():
            for batch in batches:
                logits = model(batch[:, :-1], use_cache=False, logits_to_keep=stride).logits
                torch.nn.functional.cross_entropy(
                    logits.flatten(0, 1), batch[:, -stride:].flatten()
                )

        return work

    for count in (4096, 40_960):
        tokens = np.random.default_rng(0).integers(VOCAB, size=count + 1)
        sides = {
            "lmlab": partial(ours, tokens),
            "transformers GPT-2": partial(theirs, tokens, 1),
            "the same, in batches": partial(theirs, tokens, 32),
        }
        show(f"Sliding-window scoring of {count:,} tokens", race(sides, 3), count, "tokens/s")


def sampling():
    count = CONTEXT - 1  # all that GPT-2 has positions for

    def ours(rows, cache):
        model, prompts = _model(), np.zeros((rows, 1), int)
        return lambda: list(generate(model, prompts, count, Sampler(), cache=cache))

    def theirs(rows, best=False):
        model = peers.built(peers.gpt2, best).eval()
        torch.set_num_threads(1 if best and rows == 1 else THREADS)
        prompts = torch.zeros(rows, 1, dtype=torch.long)
        options = {"max_new_tokens": count, "do_sample": True, "top_k": 0, "pad_token_id": 1}
        return partial(model.generate, prompts, attention_mask=prompts + 1, **options)

    for rows, turns in {1: (10, 3), 32: (3, 1)}.items():
        sides = {
            "lmlab": partial(ours, rows, True),
            "lmlab, no cache": partial(ours, rows, False),
            "transformers GPT-2": partial(theirs, rows),
            "the same, at its best": partial(theirs, rows, True),
        }
        show(
            f"Sampling {count} tokens in a batch of {rows}",
            race(sides, *turns),
            rows * count,
            "tokens/s",
        )
