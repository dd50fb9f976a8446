"""The one training loop.

It runs in legs of a few steps and looks at the losses only between them, so a GPU never waits.
A leg is also the unit of going back, whether after a spike or after a crash.
"""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lmlab.core.files import Json
from lmlab.core.protocol import Tokens
from lmlab.nets.network import Network
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.averaging import MovingAverage
from lmlab.training.batches import Batches, spread_windows
from lmlab.training.curriculum import Curriculum
from lmlab.training.plan import Plan
from lmlab.training.resume import Checkpoint, Tensors
from lmlab.training.safeguards import Diverged, Progress, check_first_loss
from lmlab.training.settings import TrainConfig
from lmlab.training.spelling import fold_spelling, folded_weights, share_spelling
from lmlab.training.step import Stepper

MOST_LOGITS = 1 << 25  # of an evaluated window that is longer than those of training


@dataclass(frozen=True)
class TrainingRun:
    progress: Progress
    snapshots: dict[int, list[Tensor]]  # by step, in the order of the network's state dict
    length: int  # of the training windows
    tokens_a_step: int
    passes: float  # over the tokens that were not held out
    seconds: float  # in counting and in steps


def train(
    net: Network,
    data: Dataset,
    config: TrainConfig,
    dtype: torch.dtype,
    checkpoint: Checkpoint | None = None,
    label: str | None = None,
    watch: Callable[[list[Json]], None] | None = None,
) -> TrainingRun:
    """Train `net` in place. After each leg, `watch` is shown the curve so far."""
    plan = Plan.of(data.train, config, net.config)
    config, batches, steps = plan.config, plan.batches, plan.steps
    stops, evaluations, snapshots = plan.stops, plan.evaluations, plan.snapshots
    lessons: Batches | Curriculum = batches
    if config.curriculum:
        lessons = Curriculum(batches, config.curriculum, data.tokenizer, steps)

    began, rehearsed = time.perf_counter(), None
    if net.config.counts:
        rehearsed = net.counts.learn(batches.tokens.last(len(batches.tokens)))
    seconds = time.perf_counter() - began
    if config.spelling:
        share_spelling(net, data.tokenizer.pieces, config.spelling)
    average = (
        MovingAverage(list(net.parameters()), config.average * steps) if config.average else None
    )
    stepper = Stepper(net.train(), config, dtype, rehearsed, average)
    stepper.warm_up(torch.from_numpy(batches[0]).to(stepper.device))
    progress, kept = Progress(), Tensors()
    if found := ranks.from_first(checkpoint.read() if checkpoint else None):
        progress, kept = Progress(**found[0]), found[1]
        stepper.restore(kept.pop("state"))
        print(f"{label}: resuming after step {progress.step}", file=sys.stderr)

    def bits(text: Tokens) -> float:
        # In training, counts reach back past the window; here they have only the window.
        longest = min(net.config.context, MOST_LOGITS // net.tokens.num_embeddings)
        length = config.length or net.config.context
        window = max(length, longest) if net.config.counts else length
        windows = spread_windows(text, window, config.evaluated_tokens)
        return stepper.evaluate(torch.from_numpy(windows)) / math.log(2)

    def evaluate() -> Json:
        losses = {"valid_bits": bits(data.valid)}
        if config.chooses_step:
            losses["held_out_bits"] = ranks.from_first(bits(plan.held_out))
            if progress.improved(losses["held_out_bits"]):
                kept["best"] = stepper.save(weights_only=True)
        return losses

    if config.keep_best and not progress.start:
        progress.start = {"step": 0} | evaluate()

    quiet = not label or ranks.rank() > 0
    bar = tqdm(desc=label, total=steps, initial=progress.step, disable=quiet)
    while progress.step < steps and progress.stale() != config.patience:
        stop = next(stop for stop in stops if stop > progress.step)
        before = stepper.save() if config.rollbacks else []
        began = time.perf_counter()
        results = _run_leg(stepper, lessons, range(progress.step, stop), progress.skipped, steps)
        seconds += time.perf_counter() - began
        losses = results[:, 0].tolist()
        if progress.step == 0:
            progress.first_loss = losses[0]
            if margin := config.first_loss_margin:
                copies = bool(net.config.copying or net.config.counts)
                check_first_loss(losses[0], net.tokens.num_embeddings, margin, copies)
        if before and (progress.step == 0 or progress.is_calm(losses[0], config)):
            kept["good"], progress.good_step = before, progress.step
        if not progress.accept(losses, config):
            stepper.restore(kept["good"])
            continue

        if average and stop == steps:
            average.replace_weights()
        loss, *experts = results.mean(0).tolist()
        point: Json = {"step": stop, "train_bits": loss / math.log(2)}
        if stop in evaluations:
            point |= evaluate()
        if stop in snapshots:
            kept[str(stop)] = folded_weights(net)
        progress.curve.append(point)
        progress.expert_load.append(experts)
        if watch and ranks.rank() == 0:
            watch(progress.curve)
        bar.set_postfix_str(f"{point['train_bits']:.3f} bits a token", refresh=False)
        bar.update(stop - bar.n)
        if checkpoint and ranks.rank() == 0 and checkpoint.due(stop == steps):
            checkpoint.write(asdict(progress), kept | {"state": stepper.state})
    bar.close()

    if "best" in kept:
        stepper.restore(kept["best"], weights_only=True)
    if config.keep_best and net.config.counts and not config.max_tokens:
        net.counts.add(data.train)  # the slice has served its purpose, so it can be counted too
    if not all(tensor.isfinite().all() for tensor in stepper.parameters):
        raise Diverged("the last step left weights that are not finite; lower the rates")
    fold_spelling(net)
    net.eval()
    taken = {step: kept[str(step)] for step in sorted(snapshots) if str(step) in kept}
    passes = progress.step * plan.tokens_a_step / len(batches.tokens)
    return TrainingRun(progress, taken, batches.length, plan.tokens_a_step, passes, seconds)


def _run_leg(
    stepper: Stepper, batches: Batches | Curriculum, leg: range, skipped: int, steps: int
) -> Tensor:
    """Take these steps, and return what `Stepper` reports for each, averaged over processes."""
    rank, results = ranks.rank(), []

    def own(rows_of: Callable[[int], Tokens]) -> Tensor:
        rows = np.stack([rows_of(step + skipped)[rank :: ranks.count()] for step in leg])
        return torch.from_numpy(rows).to(stepper.device)

    for step, batch, starts in zip(leg, own(batches.__getitem__), own(batches.starts), strict=True):
        # Dropout is reseeded at each step, so going back needs no generator state.
        seeds = np.random.SeedSequence([stepper.config.seed, step + skipped, rank])
        stepper.random.manual_seed(seeds.generate_state(1).item())
        results.append(stepper(batch, *stepper.config.schedule.at(step, steps), starts))
    return ranks.mean(torch.stack(results)).cpu()
