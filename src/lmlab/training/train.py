"""From a run to its result. Everything that trains a network calls `train`."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lmlab.core.errors import Failure
from lmlab.core.probe import make_probe
from lmlab.core.saved import SavedModel, Size, TrainingLog
from lmlab.nets.audit import audit
from lmlab.nets.building import AnyNetwork, as_arrays, new_network, running, stored_network
from lmlab.nets.device import prepare, threads, training_dtype
from lmlab.nets.inference import device_of, log_probs
from lmlab.nets.network import Network
from lmlab.nets.roles import roles_of
from lmlab.nets.seeding import seed_everything
from lmlab.nets.size import measure, measure_by_running
from lmlab.nets.transformer.moe import Router
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.batches import Batches, Curriculum
from lmlab.training.callbacks.evaluation import Evaluation
from lmlab.training.callbacks.ideas import Connected, OptimizerModes
from lmlab.training.callbacks.network import Counting, ExpertLoad, Reseeding, WarmUp
from lmlab.training.callbacks.safeguards import Diverged, FirstLoss, Spikes
from lmlab.training.callbacks.weights import Averaging, Snapshots
from lmlab.training.graphs import GraphedLoop
from lmlab.training.loop import Batch, Callback, Loop
from lmlab.training.loss import NetworkLoss
from lmlab.training.optimizers import build_optimizer
from lmlab.training.own_loop import train_by_own_loop
from lmlab.training.run import Result, Run
from lmlab.training.schedules import Scheduler
from lmlab.training.settings import Plan
from lmlab.training.spelling import plain_weights, share_spelling

TOKENS_AT_ONCE = 4096  # a larger batch is taken in parts, which stay in the CPU's cache


def train(run: Run, observers: Sequence[Callback] = ()) -> Result:
    """`observers` change no result: they show progress, or keep a checkpoint.

    A run that diverges or fails its audit, or whose idea raises an error, raises a `Failure`.
    """
    device, vocab_size = prepare(run.runtime), len(run.data.tokenizer.pieces)
    with threads(run.threads), running(run.idea, afresh=True):
        net: AnyNetwork
        if run.defines("train"):
            net, result = train_by_own_loop(run, device)
        else:
            net, result = _train_by_loop(run, device, observers)
        # An untrained gate may hide a leak, so it is the trained weights that are audited.
        context = net.eval().config.context
        length = result.model.config["effective"]["length"]
        for each in {length, context} if run.idea else {length}:
            audit(net, run.data.train, vocab_size, each)
        result.model.config["probe"] = make_probe(partial(log_probs, net), vocab_size, context)
    return result


def _network(run: Run) -> AnyNetwork:
    config, tokenizer = run.config, run.data.tokenizer
    if run.parent:
        return stored_network(config.net, tokenizer, run.parent)
    return new_network(config.net, tokenizer, config.train.seed, run.idea, config.settings)


def _train_by_loop(
    run: Run, device: torch.device, observers: Sequence[Callback]
) -> tuple[AnyNetwork, Result]:
    data, net = run.data, _network(run).to(device)
    plan, vocab_size = Plan(data, run.config.train, net.config), len(data.tokenizer.pieces)
    config, is_ours = plan.config, not (run.idea and run.idea.changes_network)
    size = (
        measure(net, plan.tokens_a_step, plan.length)
        if isinstance(net, Network) and is_ours
        else None
    )
    if config.spelling and isinstance(net, Network):
        share_spelling(net, data.tokenizer.pieces, config.spelling)

    margin = config.first_loss_margin if is_ours else None  # an idea may start as it likes
    callbacks = [
        Reseeding(config.seed, device),
        Scheduler(
            config.schedule, partial(run.call, "schedule") if run.defines("schedule") else None
        ),
        first := FirstLoss(vocab_size, margin, net.config.copies),
        spikes := Spikes(config.spike, config.rollbacks),
        evaluation := Evaluation(net, plan, data.valid),
        snapshots := Snapshots(plan.snapshots, partial(plain_weights, net)),
        experts := ExpertLoad(),
    ]
    if config.average:
        callbacks.append(Averaging(config.average * plan.steps))
    if isinstance(net, Network) and net.config.counts:
        callbacks.append(Counting(net.counts, plan, data.train))
    if run.idea:
        callbacks += [OptimizerModes(), Connected(net)]
    if ranks.LAUNCHED:
        callbacks.append(WarmUp())
    seed_everything(config.seed, "training")
    loop = build_loop(net, plan, run, [*callbacks, *observers])
    loop.run()

    kept = evaluation.best or loop.curve[-1]
    if kept.get("train_bits", 0) > 2 * math.log2(vocab_size):
        raise Diverged(f"the loss ended at {kept['train_bits']:.3g} bits a token; lower the rates")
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
    size = size or measure_by_running(net.eval(), plan.tokens_a_step, plan.batches[0][:1, :-1])
    saved = partial(_saved, run, plan, size)
    model = saved(loop.step, plain_weights(net))
    if not is_ours and not run.defines("optimizer"):
        model.config["roles"] = _new_roles(net, run)
    earlier = {step: saved(step, weights) for step, weights in snapshots.taken.items()}
    return net, Result(model, log, loop.seconds, earlier, experts.history)


def _new_roles(net: AnyNetwork, run: Run) -> dict[str, list[str]]:
    """Of the parameters that the idea has added."""
    ours = net.unedited if isinstance(net, Network) else set()
    roles = roles_of(net, run.config.train.optimizer.roles).items()
    added = {role: [n for n in names if net.get_parameter(n) not in ours] for role, names in roles}
    return {role: names for role, names in added.items() if names}


def _saved(run: Run, plan: Plan, size: Size, steps: int, weights: dict[str, Tensor]) -> SavedModel:
    return SavedModel(
        run.metadata(plan, steps, size), as_arrays(weights), run.data.tokenizer.to_json()
    )


def build_loop(net: AnyNetwork, plan: Plan, run: Run, callbacks: Sequence[Callback]) -> Loop:
    config, device = plan.config, device_of(net)
    dtype, on_gpu = training_dtype(run.runtime, device), device.type == "cuda"
    routed = any(isinstance(module, Router) for module in net.modules())
    varies = routed or run.idea or config.schedule.kind == "one-cycle"  # in shapes or in constants
    kind = GraphedLoop if on_gpu and not varies and not ranks.LAUNCHED else Loop
    return kind(
        DistributedDataParallel(net, forward_sync_buffers=False) if ranks.LAUNCHED else net,
        _optimizer(net, plan, run, dtype),
        _batches(plan, run.data, device),
        plan.stops,
        callbacks,
        NetworkLoss(config, dtype),
        config.clip,
        # Experts are balanced over the whole batch, and a GPU gains nothing from parts.
        rows_at_once=None if routed or on_gpu else max(TOKENS_AT_ONCE // plan.length, 1),
    )


def _optimizer(net: AnyNetwork, plan: Plan, run: Run, dtype: torch.dtype) -> Optimizer:
    config = plan.config.optimizer
    if not run.defines("optimizer"):
        return build_optimizer(net, roles_of(net, config.roles), config, dtype)
    optimizer = run.call("optimizer", list(net.parameters()), config.rate)
    if not isinstance(optimizer, Optimizer):
        raise Failure(f"optimizer must give a torch.optim.Optimizer (got {optimizer!r:.60})")
    return optimizer


def _batches(plan: Plan, data: Dataset, device: torch.device) -> Callable[[int], Batch]:
    windows: Batches | Curriculum = plan.batches
    if plan.config.curriculum:
        windows = Curriculum(plan.batches, plan.config.curriculum, data.tokenizer, plan.steps)

    def own_rows(rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows[ranks.rank() :: ranks.count()]).to(device, non_blocking=True)

    return lambda number: Batch(own_rows(windows[number]), own_rows(windows.starts(number)))
