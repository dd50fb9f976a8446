"""Train or fine-tune one network: its search, if it has one, and each of its seeds."""

from os.path import normpath
from pathlib import Path

from lmlab.core.files import Json, atomic_folder, write_json, write_text
from lmlab.core.folders import CURVES, MODELS, RECORD, SPLITS, TRAINING, seed_folder
from lmlab.core.params import Params, Runtime
from lmlab.core.stored import Stored, write_seeds
from lmlab.nets.device import prepare
from lmlab.process.stage import refuse_edits, run
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.entries import Entry, read_entry
from lmlab.training.fine_tuning import require_network, tuned_entry, tuning_data
from lmlab.training.fitting import Fitted, curve_csv
from lmlab.training.resume import discard
from lmlab.training.runs import fit_seeds


def write_record(fitted: Fitted, folder: Path) -> None:
    write_json(folder / "summary.json", fitted.record)
    if any(fitted.expert_load):
        write_json(folder / "experts.json", fitted.expert_load)
    for step, snapshot in fitted.snapshots.items():
        snapshot.write(folder / f"step-{step}")


def read_job(params: Params, name: str, block: str) -> tuple[Entry, Dataset, Stored | None]:
    """The network's entry, its text, and the model that it starts from."""
    if block == "networks":
        entry = read_entry(params, name)
        return entry, Dataset.open(entry.candidates[0].tokenizer), None
    own, where = params.get(f"{block}.{name}", Json), f"{block}.{name}"
    source = params.get(f"{where}.train.init_from", str)
    parent = require_network(Stored.read(Path(normpath(MODELS / source))), source)
    return tuned_entry(parent.config["params"], own, where), tuning_data(parent, SPLITS), parent


def main(params: Params, name: str, block: str = "networks") -> Path | None:
    def write_curve(curve: list[Json]) -> None:
        write_text(CURVES / f"{name}.csv", curve_csv(curve))

    entry, data, parent = read_job(params, name, block)
    runtime = params.get("runtime", Runtime)
    config, device = entry.candidates[0], prepare(runtime)
    processes, machines = config.train.processes, config.train.machines
    ranks.relaunch(device, processes, machines, "stages.train", name, block)
    with ranks.joined(device):
        seeds = list(fit_seeds(name, entry, data, runtime, write_curve, parent))
        if ranks.rank() > 0:
            return None

    refuse_edits(params)
    write_seeds([fitted.model for fitted in seeds], MODELS / name)
    with atomic_folder(TRAINING / name) as folder:
        for index, fitted in enumerate(seeds):
            write_record(fitted, seed_folder(folder, index))
    first = seeds[0]
    write_curve(first.record["curve"])
    discard(f"train@{name}")
    print(f"{name}: {first.record['steps']:,} steps, {first.seconds:.2f} s in training")
    if start := first.record["start"]:
        before, after = start["held_out_bits"], first.record["kept"]["held_out_bits"]
        print(f"{name}: from {before:.3f} to {after:.3f} bits a token on the held-out slice")
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
