"""Train or fine-tune one network: its search, if it has one, and each of its seeds."""

from functools import partial
from os.path import normpath
from pathlib import Path

from lmlab.core.errors import Aborted, Failure
from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import CHECKPOINTS, CURVES, MODELS, RECORD, SPLITS, TRAINING, seed_folder
from lmlab.core.params import Json, Params, Runtime
from lmlab.core.saved import SavedModel, write_failure, write_seeds
from lmlab.lab.runs.cache import RunCache, run_key
from lmlab.lab.stage.inputs import INPUTS
from lmlab.lab.stage.main import refuse_edits, run
from lmlab.nets.device import prepare
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.callbacks.observers import Checkpoint, CurveFile, ProgressBar
from lmlab.training.entries import Entry, fine_tuning, read_entry, require_network
from lmlab.training.run import Result, Run
from lmlab.training.search import train_entry
from lmlab.training.train import train


def describe(params: Params, name: str, block: str) -> tuple[Entry, Run]:
    """The network's entry, and a run of its first candidate."""
    parent = None
    if block == "networks":
        entry = read_entry(params, name)
        data = Dataset.open(entry.candidates[0].tokenizer)
    else:
        where = f"{block}.{name}"
        source = params.get(f"{where}.train.init_from", str)
        parent = SavedModel.read(Path(normpath(MODELS / source)))
        require_network(parent, source)
        entry, data = fine_tuning(parent, params.get(where, Json), where, SPLITS)
    return entry, Run(entry.candidates[0], data, params.get("runtime", Runtime), parent)


def train_all(params: Params, name: str, block: str, curve: CurveFile) -> list[Result]:
    entry, first_run = describe(params, name, block)
    for source in entry.idea.sources.values() if entry.idea else []:
        INPUTS.add(source.path)
    cache = RunCache(enabled=ranks.is_first())

    def observed(each: Run) -> Result:
        label, checkpoint = f"{name}, {each.label}", CHECKPOINTS / run_key(each)
        # An idea may have state that no checkpoint holds.
        resuming = [] if each.idea else [Checkpoint(checkpoint, label)]
        return train(each, [*resuming, curve, ProgressBar(label)])

    config, device = first_run.config.train, prepare(first_run.runtime)
    ranks.relaunch(device, config.processes, config.machines, "stages.train", name, block)
    with ranks.joined(device):
        return train_entry(entry, first_run, partial(map, partial(cache.through, observed)))


def write_log(result: Result, folder: Path) -> None:
    write_json(folder / "summary.json", result.log)
    if any(result.expert_load):
        write_json(folder / "experts.json", result.expert_load)
    for step, snapshot in result.snapshots.items():
        snapshot.write(folder / f"step-{step}")


def main(params: Params, name: str, block: str = "networks") -> Path | None:
    curve = CurveFile(CURVES / f"{name}.csv")
    try:
        results = train_all(params, name, block, curve)
    except Aborted:
        raise
    except Failure as failure:
        if not ranks.is_first():
            return None
        for folder in (MODELS, TRAINING):
            write_failure(failure, folder / name)
        curve.write([])
        print(f"{name}: {failure.verdict}: {failure}")
        return MODELS / name / RECORD
    if not ranks.is_first():
        return None

    refuse_edits(params)
    write_seeds([result.model for result in results], MODELS / name)
    with atomic_folder(TRAINING / name) as folder:
        for index, result in enumerate(results):
            write_log(result, seed_folder(folder, index))
    log = results[0].log
    curve.write(log["curve"])
    print(f"{name}: {log['steps']:,} steps, {results[0].seconds:.2f} s in training")
    if log["start"]:
        before, after = log["start"]["held_out_bits"], log["kept"]["held_out_bits"]
        print(f"{name}: from {before:.3f} to {after:.3f} bits a token on the held-out slice")
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
