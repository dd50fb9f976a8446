"""From a run's whole description to its result. Everything that trains a network calls `train`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from lmlab.core.params import Runtime
from lmlab.core.saved import SavedModel, Size, TrainingLog
from lmlab.nets.building import build_network
from lmlab.nets.device import arithmetic, prepare, threads, training_dtype
from lmlab.nets.network import Network
from lmlab.nets.size import measure
from lmlab.nets.transformer.moe import Router
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.batches import Batches, Curriculum
from lmlab.training.callbacks.evaluation import Evaluation
from lmlab.training.callbacks.network import Counting, ExpertLoad, Reseeding, WarmUp
from lmlab.training.callbacks.safeguards import FirstLoss, Spikes
from lmlab.training.callbacks.weights import Averaging, Snapshots
from lmlab.training.graphs import GraphedLoop
from lmlab.training.loop import Batch, Callback, Loop
from lmlab.training.loss import NetworkLoss
from lmlab.training.optimizers import build_optimizer
from lmlab.training.schedules import Scheduler
from lmlab.training.settings import NetworkConfig, Plan
from lmlab.training.spelling import plain_weights, share_spelling

TOKENS_AT_ONCE = 4096  # a larger batch is taken in parts, which stay in the CPU's cache


@dataclass(frozen=True)
class Run:
    """With the code, this is all that the result depends on."""

    config: NetworkConfig
    data: Dataset
    runtime: Runtime
    parent: SavedModel | None = None  # whose weights it starts from
    max_threads: int | None = None

    @property
    def threads(self) -> int:
        wanted = self.config.train.threads or self.runtime.threads
        return min(wanted, self.max_threads or wanted)

    def with_train(self, **changes: Any) -> Self:
        return replace(self, config=self.config.with_train(**changes))

    def digest(self) -> str:
        """Runs that have the same one give the same bytes, on one kind of processor."""
        data, parent = self.data, self.parent
        settings = self.config, self.threads, arithmetic(self.runtime), data.made_from
        texts = [sha256(tokens.data).digest() for tokens in (data.train, data.valid)]
        start = parent and (parent.config, parent.weights_sha256())
        return sha256(repr((settings, data.tokenizer.pieces, texts, start)).encode()).hexdigest()


@dataclass(frozen=True)
class Result:
    model: SavedModel
    snapshots: dict[int, SavedModel]  # by step
    log: TrainingLog
    expert_load: list[list[float]]
    seconds: float  # in counting and in steps; never stored, or no two runs would be the same


def train(run: Run, observers: Sequence[Callback] = ()) -> Result:
    """`observers` change no result: they show progress, or keep a checkpoint."""
    data, device = run.data, prepare(run.runtime)
    vocab_size = len(data.tokenizer.pieces)
    with threads(run.threads):
        torch.manual_seed(run.config.train.seed)
        net = build_network(run.config.net, data.tokenizer, run.parent).to(device)
        plan = Plan(data, run.config.train, net.config)
        config, size_of_step = plan.config, measure(net, plan.tokens_a_step, plan.length)
        if config.spelling:
            share_spelling(net, data.tokenizer.pieces, config.spelling)

        callbacks = [
            Reseeding(config.seed, device),
            Scheduler(config.schedule),
            first := FirstLoss(vocab_size, config.first_loss_margin, net.config.copies),
            spikes := Spikes(config.spike, config.rollbacks),
            evaluation := Evaluation(net, plan, data.valid),
            snapshots := Snapshots(plan.snapshots, partial(plain_weights, net)),
            experts := ExpertLoad(),
        ]
        if config.average:
            callbacks.append(Averaging(config.average * plan.steps))
        if net.config.counts:
            callbacks.append(Counting(net.counts, plan, data.train))
        if ranks.LAUNCHED:
            callbacks.append(WarmUp())
        loop = build_loop(net, plan, run, [*callbacks, *observers])
        loop.run()

    kept = evaluation.best or loop.curve[-1]
    log = TrainingLog(
        steps=loop.step,
        passes=loop.step * plan.tokens_a_step / len(plan.batches.tokens),
        kept_step=kept["step"],
        start=evaluation.start or {},
        kept=kept,
        first_loss=first.loss,
        last_bits=loop.curve[-1]["train_bits"],
        spikes=spikes.found,
        curve=loop.curve,
    )
    saved = partial(_saved, run, plan, size_of_step)
    earlier = {step: saved(step, weights) for step, weights in snapshots.taken.items()}
    return Result(saved(loop.step, plain_weights(net)), earlier, log, experts.history, loop.seconds)


def build_loop(net: Network, plan: Plan, run: Run, callbacks: Sequence[Callback]) -> Loop:
    config, device = plan.config, net.tokens.weight.device
    dtype, on_gpu = training_dtype(run.runtime, device), device.type == "cuda"
    routed = any(isinstance(module, Router) for module in net.modules())
    varies = routed or config.schedule.kind == "one-cycle"  # in shapes or in constants
    kind = GraphedLoop if on_gpu and not varies and not ranks.LAUNCHED else Loop
    return kind(
        DistributedDataParallel(net, forward_sync_buffers=False) if ranks.LAUNCHED else net,
        build_optimizer(net, config.optimizer, dtype),
        _batches(plan, run.data, device),
        plan.stops,
        callbacks,
        NetworkLoss(config, dtype),
        config.clip,
        # Experts are balanced over the whole batch, and a GPU gains nothing from parts.
        rows_at_once=None if routed or on_gpu else max(TOKENS_AT_ONCE // plan.length, 1),
    )


def _batches(plan: Plan, data: Dataset, device: torch.device) -> Callable[[int], Batch]:
    windows: Batches | Curriculum = plan.batches
    if plan.config.curriculum:
        windows = Curriculum(plan.batches, plan.config.curriculum, data.tokenizer, plan.steps)

    def own_rows(rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows[ranks.rank() :: ranks.count()]).to(device, non_blocking=True)

    return lambda number: Batch(own_rows(windows[number]), own_rows(windows.starts(number)))


def _saved(run: Run, plan: Plan, size: Size, steps: int, weights: dict[str, Tensor]) -> SavedModel:
    """The model after so many steps. `size` has the tokens and the FLOPs of one."""
    size, parent = size.copy(), run.parent.config if run.parent else None
    for key in ("tokens", "flops"):
        # A parent's training is part of its child's. That of a pretrained model is not known.
        before, each = parent["size"][key] if parent else 0, size[key] or 0
        size[key] = None if before is None else before + steps * each
    about = run.data.metadata("network", run.config, size)
    about["origin"] = "fine-tuned" if parent else "scratch"
    about["trained_with"] = arithmetic(run.runtime)
    about["effective"] = {
        "steps": steps,
        "batch": plan.config.batch,
        "length": plan.length,
        "weight_decay": plan.config.optimizer.weight_decay,
        "threads": run.threads,
    }
    if parent and "outside_data" in parent:
        about["outside_data"] = parent["outside_data"]
    if parent and "extension" in parent:
        about["extension"] = parent["extension"]
    arrays = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
    return SavedModel(about, arrays, run.data.tokenizer.to_json())
