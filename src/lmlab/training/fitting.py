"""From a network's params to a stored model and the record of its training."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from lmlab.core.files import Json
from lmlab.core.params import Runtime
from lmlab.core.stored import Stored
from lmlab.nets.device import arithmetic, prepare, training_dtype
from lmlab.nets.network import Network, end_of_text
from lmlab.nets.size import measure
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.loop import train
from lmlab.training.resume import Checkpoint
from lmlab.training.settings import NetworkConfig


@dataclass(frozen=True)
class Fitted:
    model: Stored
    snapshots: dict[int, Stored]
    record: Json
    expert_load: list[list[float]]  # in each leg, as `Stepper` reports it
    seconds: float  # in training; never stored, or no two runs would be the same


def curve_csv(curve: list[Json]) -> str:
    """Bits a token: the mean over each leg, and on the validation text where evaluated."""
    lines = ["step,train_bits,valid_bits"]
    for point in curve:
        valid = f"{point['valid_bits']:.4f}" if "valid_bits" in point else ""
        lines.append(f"{point['step']},{point['train_bits']:.4f},{valid}")
    return "\n".join(lines) + "\n"


def _descended(parent: Json, size: Json) -> Json:
    """A parent's training is part of its child's. That of a pretrained model is not known."""
    before = {key: parent["size"][key] for key in ("tokens", "flops")}
    cost = {key: None if spent is None else spent + size[key] for key, spent in before.items()}
    return {"size": size | cost} | {key: parent[key] for key in parent.keys() & {"outside_data"}}


def fit(
    data: Dataset,
    config: NetworkConfig,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
    label: str | None = None,
    watch: Callable[[list[Json]], None] | None = None,
    parent: Stored | None = None,
) -> Fitted:
    runtime = runtime.model_copy(update={"threads": config.train.threads or runtime.threads})
    device = prepare(runtime)
    torch.manual_seed(config.train.seed)
    net = Network(config.net, len(data.tokenizer.pieces), end_of_text(data.tokenizer)).to(device)
    if parent:
        net.load_state_dict({name: torch.from_numpy(a) for name, a in parent.arrays.items()})
        if config.net.counts:
            net.counts.forget(data.train)
    run = train(net, data, config.train, training_dtype(runtime, device), checkpoint, label, watch)

    def stored(weights: Iterable[Tensor], steps: int) -> Stored:
        about = {"kind": "network", "primer": data.primer, "params": config.model_dump()}
        about |= {"made_from": data.made_from, "trained_with": arithmetic(runtime)}
        size = measure(net, steps * run.tokens_a_step, run.length)
        arrays = {name: w.cpu().numpy() for name, w in zip(net.state_dict(), weights, strict=True)}
        about |= _descended(parent.config, size) if parent else {"size": size}
        return Stored(about, arrays, data.tokenizer.to_json())

    progress = run.progress
    record = {
        "steps": progress.step,
        "passes": run.passes,
        "kept_step": progress.kept["step"],
        "start": progress.start,
        "kept": progress.kept,
        "first_loss": progress.first_loss,
        "last_bits": progress.curve[-1]["train_bits"],
        "spikes": progress.spikes,
        "curve": progress.curve,
    }
    model = stored(net.state_dict().values(), progress.step)
    snapshots = {step: stored(weights, step) for step, weights in run.snapshots.items()}
    return Fitted(model, snapshots, record, progress.expert_load, run.seconds)
