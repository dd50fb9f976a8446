"""Draw the figures and write the report."""

from pathlib import Path

from lmlab.core.files import atomic_folder, write_text
from lmlab.core.params import Params
from lmlab.process.stage import run, watching
from lmlab.reporting.report import draw, render, templates
from lmlab.results.claims import CLAIMS, check, reported


def main(params: Params) -> None:
    with watching(lambda: [CLAIMS, *templates()]):
        results = reported()
        page = render(results, check(results))
        with atomic_folder(Path("reports/figures")) as folder:
            draw(results, folder)
        write_text(Path("reports/README.md"), page)


if __name__ == "__main__":
    run(main)
