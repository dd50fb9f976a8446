"""Train one network: its search, if it has one, and each of its seeds."""

from pathlib import Path

from lmlab.core.files import Json, atomic_folder, write_json, write_text
from lmlab.core.folders import CURVES, MODELS, RECORD, TRAINING, seed_folder
from lmlab.core.params import Params, Runtime
from lmlab.core.stored import write_seeds
from lmlab.nets.device import prepare
from lmlab.process.stage import refuse_edits, run
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.entries import read_entry
from lmlab.training.fitting import Fitted, curve_csv
from lmlab.training.resume import discard
from lmlab.training.runs import fit_seeds


def write_record(fitted: Fitted, folder: Path) -> None:
    write_json(folder / "summary.json", fitted.record)
    if any(fitted.expert_load):
        write_json(folder / "experts.json", fitted.expert_load)
    for step, snapshot in fitted.snapshots.items():
        snapshot.write(folder / f"step-{step}")


def main(params: Params, name: str) -> Path | None:
    def write_curve(curve: list[Json]) -> None:
        write_text(CURVES / f"{name}.csv", curve_csv(curve))

    entry, runtime = read_entry(params, name), params.get("runtime", Runtime)
    config, device = entry.candidates[0], prepare(runtime)
    ranks.relaunch(device, config.train.processes, config.train.machines, "stages.train", name)
    with ranks.joined(device):
        seeds = list(fit_seeds(name, entry, Dataset.open(config.tokenizer), runtime, write_curve))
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
    print(f"{name}: {first.record['steps']:,} steps, {first.seconds:.2f} s in training steps")
    return MODELS / name / RECORD


if __name__ == "__main__":
    run(main)
