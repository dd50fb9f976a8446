"""Score each seed of one model on the validation text, any test text and any further ones."""

from functools import partial
from pathlib import Path

from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import MODEL_METRICS, MODELS, RECORD, SCORES
from lmlab.core.params import Params, Runtime
from lmlab.inference.loading import build
from lmlab.process.stage import run
from lmlab.scoring.headline import headline
from lmlab.scoring.summary import score_seeds


def main(params: Params, name: str) -> Path:
    load = partial(build, runtime=params.get("runtime", Runtime))
    with atomic_folder(SCORES / name) as folder:
        summary = score_seeds(MODELS / name, load, folder)
        write_json(folder / "summary.json", summary.to_json())
    write_json(MODEL_METRICS / f"{name}.json", headline(summary.to_json()))
    print(f"{name}: {summary.describe()}")
    return SCORES / name / RECORD


if __name__ == "__main__":
    run(main)
