"""Networks on a GPU, with the CPU as the oracle. The first test needs none."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

from lmlab.core.params import Runtime
from lmlab.models.loading import build
from lmlab.nets.network import Network
from lmlab.training import train as training
from lmlab.training.callbacks.observers import Checkpoint
from lmlab.training.loop import Callback, Loop
from lmlab.training.spelling import share_spelling

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
FP32, BF16 = (Runtime(threads=1, device="cuda", precision=each) for each in ("fp32", "bf16"))
DATA = tiny.dataset(tiny.TEXT[:20_000], valid=tiny.TEXT[20_000:22_000])
STORED = tiny.every_model()


def config(name, **train):
    optimizer = {"kind": "muon", "rate": 0.01, "weight_decay": 0.1}
    schedule = {"kind": "wsd", "warmup": 0.1}
    settings = {"optimizer": optimizer, "schedule": schedule, "evaluations": 2, "clip": 1.0}
    return tiny.config(tiny.NETS[name], **settings | {"average": 0.2, "spelling": 0.5} | train)


# Experts and LSTMs switch autocast off, which the meta device cannot do.
@pytest.mark.parametrize("name", sorted(tiny.NETS.keys() - {"moe", "moe-full", "lstm"}))
def test_a_step_stays_on_its_device_and_reads_no_value(name, monkeypatch):
    """A CUDA graph needs both. Meta tensors have no values, and do not mix with the CPU's."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device=None: False)
    net = Network(config(name).net, len(DATA.tokenizer.pieces)).to("meta")
    share_spelling(net, DATA.tokenizer.pieces, 0.5)
    if net.config.counts:
        net.counts.learn(DATA.train, source=DATA.train)
        net.counts.prepare_training(np.ones(len(DATA.train), bool))
    tokens = torch.zeros(2, 24, dtype=torch.long, device="meta")
    net(tokens, targets=tokens, starts=tokens[:, 0]).log_probs.mean().backward()
    assert all(parameter.grad.is_meta for parameter in net.parameters())


@needs_gpu
@pytest.mark.parametrize("name", STORED)
def test_a_model_predicts_as_on_the_cpu(name):
    tokens = np.random.default_rng(0).integers(8, size=(3, 24))
    model, expected = build(STORED[name], FP32), tiny.model(STORED[name]).predict(tokens)
    state = model.start()
    pieces = [model.predict(piece, state) for piece in np.split(tokens, [5, 6], 1)]
    np.testing.assert_allclose(np.concatenate(pieces, 1), expected, atol=1e-4)


@needs_gpu
@pytest.mark.parametrize("name", ["rope", "moe", "counts", "lstm", "documents"])
def test_training_follows_the_cpu(name):
    on_gpu, on_cpu = (tiny.trained(DATA, config(name), runtime=r) for r in (FP32, tiny.RUNTIME))
    assert on_gpu.log["kept"] == pytest.approx(on_cpu.log["kept"], abs=0.01)


@needs_gpu
@pytest.mark.parametrize("name", tiny.NETS)
def test_a_graph_gives_what_plain_steps_give(name, monkeypatch):
    graphed = tiny.trained(DATA, config(name), runtime=BF16)
    monkeypatch.setattr(training, "GraphedLoop", Loop)
    plain = tiny.trained(DATA, config(name), runtime=BF16)
    assert graphed.log["kept"] == pytest.approx(plain.log["kept"], abs=0.01)


class Interrupt(Callback):
    def after_interval(self, loop):
        if loop.step == 7:
            raise KeyboardInterrupt


@needs_gpu
@pytest.mark.parametrize("name", tiny.NETS)
def test_a_resumed_run_has_the_bytes_of_an_unbroken_one(name, tmp_path, monkeypatch):
    monkeypatch.setenv("LMLAB_CHECKPOINT_SECONDS", "0")
    checkpoint = Checkpoint(tmp_path / "checkpoint", name)
    with pytest.raises(KeyboardInterrupt):
        tiny.trained(DATA, config(name), checkpoint, Interrupt(), runtime=BF16)
    resumed = tiny.trained(DATA, config(name), replace(checkpoint), runtime=BF16)
    unbroken = tiny.trained(DATA, config(name), runtime=BF16)
    assert resumed.model.weights_sha256() == unbroken.model.weights_sha256()
