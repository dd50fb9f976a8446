"""Fetch one file, checked by its SHA-256."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pooch

from lmlab.core.errors import LabError

MIRROR = "LMLAB_MIRROR"
TIMEOUT = 5  # seconds without a byte


def fetch(url: str, sha256: str, folder: Path) -> Path:
    """A file with this hash: from the mirror folder if it has one, else downloaded to `folder`."""
    mirror = os.environ.get(MIRROR)
    name = Path(urlsplit(url).path).name or "download"
    for path in sorted(Path(mirror).glob("*")) if mirror else []:
        if path.is_file() and pooch.file_hash(path) == sha256.lower():
            if path.suffixes == Path(name).suffixes:  # they tell how it is read
                return path
            folder.mkdir(parents=True, exist_ok=True)
            return shutil.copyfile(path, folder / name)
    pooch.get_logger().setLevel("WARNING")
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
        return Path(pooch.retrieve(url, f"sha256:{sha256}", name, folder, downloader=downloader))
    except (OSError, ValueError) as error:
        raise LabError(
            f"could not fetch {url}: {' '.join(str(error).split())}\n"
            f"Put a copy in a folder and set {MIRROR} to it (now: {mirror or 'not set'}), "
            "or run `make demo`, which needs no network."
        ) from None
