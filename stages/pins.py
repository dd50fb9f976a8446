"""Copy out the pins that can change a result, so that no other pin reruns anything."""

from pathlib import Path

from lmlab.core.files import atomic_folder, write_text
from lmlab.core.folders import REPORTED_RECORDS
from lmlab.core.params import Params
from lmlab.lab.stage.main import run

GROUPS = {
    "models": ("numpy", "regex", "torch"),
    "analysis": ("matplotlib", "pandas", "scipy"),
}


def main(params: Params) -> Path:
    pins = Path("constraints.txt").read_text().lower().split()
    with atomic_folder(Path("reports/pins")) as folder:
        for group, libraries in GROUPS.items():
            chosen = sorted(pin for pin in pins if pin.partition("==")[0] in libraries)
            write_text(folder / f"{group}.txt", "".join(f"{pin}\n" for pin in chosen))
    return REPORTED_RECORDS / "pins.json"


if __name__ == "__main__":
    run(main)
