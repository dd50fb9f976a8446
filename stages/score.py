"""Score each seed of one model on the validation text, any test text and any further ones."""

from functools import partial
from pathlib import Path

from lmlab.core.errors import Aborted, Failure
from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import MODEL_METRICS, MODELS, RECORD, SCORES
from lmlab.core.params import Params
from lmlab.core.saved import write_failure
from lmlab.lab.stage.main import run, stage_runtime
from lmlab.models.loading import build
from lmlab.scoring.metrics import headline
from lmlab.scoring.summary import describe, score_seeds


def main(params: Params, name: str) -> Path:
    load = partial(build, runtime=stage_runtime(params), may_train=True)
    try:
        with atomic_folder(SCORES / name) as folder:
            summary = score_seeds(MODELS / name, load, folder)
            write_json(folder / "summary.json", summary)
    except Aborted:
        raise
    except Failure as failure:
        write_failure(failure, SCORES / name)
        write_json(MODEL_METRICS / f"{name}.json", {})
        print(f"{name} has no score: {failure}")
        return SCORES / name / RECORD
    write_json(MODEL_METRICS / f"{name}.json", headline(summary))
    print(f"{name}: {describe(summary)}")
    return SCORES / name / RECORD


if __name__ == "__main__":
    run(main)
