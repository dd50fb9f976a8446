"""A run whose idea does the training itself. lmlab only watches, to count what it cost."""

import math
import time
from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from lmlab.core.saved import Point, SavedModel, TrainingLog
from lmlab.nets.building import as_arrays, self_trained
from lmlab.nets.modules import UserNetwork
from lmlab.nets.size import measure_by_running
from lmlab.training.callbacks.evaluation import mean_bits
from lmlab.training.callbacks.safeguards import Diverged
from lmlab.training.loss import NetworkLoss
from lmlab.training.run import Result, Run
from lmlab.training.settings import Plan


class Watch:
    """Counts the batches and the tokens that each module reads with a gradient."""

    def __init__(self) -> None:
        self.batches, self.tokens = Counter[int](), Counter[int]()

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        is_tensor = inputs and isinstance(inputs[0], Tensor)
        if is_tensor and not inputs[0].is_floating_point() and torch.is_grad_enabled():
            self.batches[id(module)] += 1
            self.tokens[id(module)] += inputs[0].numel()


def train_by_own_loop(run: Run, device: torch.device) -> tuple[UserNetwork, Result]:
    assert run.idea
    config, data = run.config, run.data
    plan, vocab_size = Plan(data, config.train, config.net), len(data.tokenizer.pieces)
    text, began = plan.batches.tokens.joined(), time.perf_counter()
    with register_module_forward_pre_hook(watch := Watch()):
        net = self_trained(config.net, vocab_size, text, config.model_dump(), run.idea)
    seconds = time.perf_counter() - began
    net.to(device).eval()
    steps, tokens = (max(each.values(), default=0) for each in (watch.batches, watch.tokens))

    loss = NetworkLoss(config.train, torch.float32)
    train_bits, valid_bits = (mean_bits(net, loss, plan, each) for each in (text, data.valid))
    if not train_bits < 2 * math.log2(vocab_size):
        raise Diverged(f"the loss ended at {train_bits:.3g} bits a token")
    end: Point = {"step": steps, "train_bits": train_bits, "valid_bits": valid_bits}
    log = TrainingLog(
        steps=steps,
        passes=tokens / len(text),
        kept_step=steps,
        start={},
        kept=end,
        first_loss=None,
        last_bits=train_bits,
        spikes=[],
        curve=[end],
    )
    size = measure_by_running(net, tokens, plan.batches[0][:1, :-1])
    about = run.metadata(plan, steps, size) | {"size": size}
    model = SavedModel(about, as_arrays(net.state_dict()), data.tokenizer.to_json())
    return net, Result(model, log, seconds, net=net)
