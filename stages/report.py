"""Draw the figures and write the report."""

from pathlib import Path

from lmlab.core.files import atomic_folder, write_text
from lmlab.core.folders import REPORTED_RECORDS
from lmlab.core.params import Params
from lmlab.lab.stage.main import run
from lmlab.report.claims import check, reported
from lmlab.report.render import draw, render


def main(params: Params) -> Path:
    results = reported()
    page = render(results, check(results))
    with atomic_folder(Path("reports/figures")) as folder:
        draw(results, folder)
    write_text(Path("reports/README.md"), page)
    return REPORTED_RECORDS / "report.json"


if __name__ == "__main__":
    run(main)
