"""Train one network."""

from pathlib import Path

from lmlab.core.files import atomic_folder, write_json, write_text
from lmlab.core.folders import MODELS, TRAINING
from lmlab.core.params import Params, Runtime
from lmlab.nets.device import prepare
from lmlab.process.stage import refuse_edits, run
from lmlab.tokenizers.tokens import Dataset
from lmlab.training import ranks
from lmlab.training.fitting import fit
from lmlab.training.resume import Checkpoint, discard
from lmlab.training.settings import network_config


def main(params: Params, name: str) -> None:
    config, runtime = network_config(params, name), params.get("runtime", Runtime)
    device = prepare(runtime)
    ranks.relaunch(device, config.train.processes, config.train.machines, "stages.train", name)
    data = Dataset.open(config.tokenizer)
    with ranks.joined(device):
        checkpoint = Checkpoint(f"train@{name}", config, runtime, data)
        fitted = fit(data, config, runtime, checkpoint, name)
        if ranks.rank() > 0:
            return

    refuse_edits(params)
    fitted.model.write(MODELS / name)
    with atomic_folder(TRAINING / name) as folder:
        write_json(folder / "summary.json", fitted.record)
        for step, snapshot in fitted.snapshots.items():
            snapshot.write(folder / f"step-{step}")
    write_text(Path(f"reports/curves/{name}.csv"), fitted.curve_csv())
    discard(f"train@{name}")
    print(f"{name}: {fitted.record['steps']:,} steps, {fitted.seconds:.2f} s in training steps")


if __name__ == "__main__":
    run(main)
