"""Draw the figures and write the report."""

from pathlib import Path

from lmlab.core.files import atomic_folder, write_text
from lmlab.core.folders import REPORTED_RECORDS
from lmlab.core.params import Params
from lmlab.process.stage import run
from lmlab.reporting.report import draw, render
from lmlab.results.claims import check, reported


def main(params: Params) -> Path:
    results = reported()
    page = render(results, check(results))
    with atomic_folder(Path("reports/figures")) as folder:
        draw(results, folder)
    write_text(Path("reports/README.md"), page)
    return REPORTED_RECORDS / "report.json"


if __name__ == "__main__":
    run(main)
