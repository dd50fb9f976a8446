"""Draw the figures and write the report."""

from pathlib import Path

from lmlab.core.files import atomic_folder, write_text
from lmlab.core.params import Params
from lmlab.core.stage import refuse_edited, run
from lmlab.reporting.claims import CLAIMS, check, reported
from lmlab.reporting.report import TEMPLATES, draw, render


def main(params: Params) -> None:
    results = reported()
    verdicts = check(results)
    with atomic_folder(Path("reports/figures")) as folder:
        draw(results, folder)
    write_text(Path("reports/README.md"), render(results, verdicts))
    refuse_edited([CLAIMS, *TEMPLATES.iterdir()])


if __name__ == "__main__":
    run(main)
