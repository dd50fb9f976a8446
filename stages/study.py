"""Run one entry of one study."""

from importlib import import_module
from pathlib import Path

from lmlab.core.errors import Aborted, Failure, TextTooShort
from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import RECORD, STUDIES
from lmlab.core.params import Params
from lmlab.core.study import StudyEntry
from lmlab.lab.stage.main import run, stage_runtime


def main(params: Params, kind: str, name: str) -> Path:
    study = import_module(f"lmlab.studies.{kind}.measure")
    settings = params.get(f"studies.{kind}.{name}", study.Settings)
    with atomic_folder(STUDIES / kind / name) as folder:
        entry = StudyEntry(name, stage_runtime(params), folder)
        try:
            result = study.measure(entry, settings)
        except TextTooShort as reason:
            result = {"skipped": str(reason)}
        except Aborted:
            raise
        except Failure as failure:
            result = {"skipped": f"its model has no score: {failure}"}
        write_json(folder / "summary.json", result)
    return STUDIES / kind / name / RECORD


if __name__ == "__main__":
    run(main)
