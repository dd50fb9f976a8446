"""Train and score the variants of one sweep."""

from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import SWEEPS
from lmlab.core.params import Params, Runtime
from lmlab.process.stage import refuse_edits, run
from lmlab.studies.sweep import Sweep, run_variant, variants
from lmlab.training.resume import discard


def main(params: Params, name: str) -> None:
    stage, runtime = f"sweep@{name}", params.get("runtime", Runtime)
    sweep = params.get(f"sweeps.{name}", Sweep)
    with atomic_folder(SWEEPS / name) as folder:
        results = {
            label: run_variant(config, sweep, runtime, stage, folder / f"{label}.parquet")
            for label, config in variants(params, name).items()
        }
        refuse_edits(params)
        write_json(folder / "summary.json", results)
    discard(stage)


if __name__ == "__main__":
    run(main)
