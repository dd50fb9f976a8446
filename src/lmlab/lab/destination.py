"""The folder that `lmlab train` fills. Meanwhile, a private folder in it has the checkpoints."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from lmlab.core.errors import LabError
from lmlab.core.files import move_into, remove
from lmlab.core.saved import SavedModel, write_seeds

UNFINISHED = ".unfinished-"  # and then a hash of all that determines the training


def _visible(folder: Path) -> list[Path]:
    """A file manager may leave hidden files in any folder that it shows."""
    return sorted(folder.glob("[!.]*"))


def refuse_unusable(out: Path) -> None:
    """Now, and not once the training is done."""
    if out.exists() and (not out.is_dir() or _visible(out)):
        raise LabError(f"{out} already exists and is not an empty folder; give another --out")
    nearest = next(folder for folder in (out, *out.resolve().parents) if folder.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise LabError(f"cannot write {out}: {error.strerror}; give another --out") from None


@contextmanager
def workspace(out: Path, key: str) -> Iterator[Path]:
    """The private folder. If the block fails, it stays for as long as it has a checkpoint."""
    own, is_new = out / f"{UNFINISHED}{key[:16]}", not out.exists()
    for other in out.glob(f"{UNFINISHED}*"):
        if other != own and any(other.glob("*.checkpoint")):
            raise LabError(
                f"{out} holds an unfinished run with another text, setting, release or machine; "
                f"resume it by its own command, give another --out, or delete {other}"
            )
    out.resolve().mkdir(parents=True, exist_ok=True)
    own.mkdir(mode=0o700, exist_ok=True)
    is_done = False
    try:
        yield own
        is_done = True
    finally:
        if is_done or not any(own.glob("*.checkpoint")):
            remove(own)
        else:
            print(f"\n{out} has a checkpoint; the same command resumes from it.", file=sys.stderr)
        if is_new:
            with suppress(OSError):  # unless it is empty
                out.rmdir()


def keep(seeds: list[SavedModel], work: Path) -> Path:
    """Write the model, and give its folder. What else has come into that folder is left alone."""
    write_seeds(seeds, made := work / "model")
    out = work.parent
    if any((out / entry.name).exists() for entry in made.iterdir()):
        names = (out / f"model-{number}" for number in count(2))
        return made.rename(next(name for name in names if not name.exists()))
    move_into(out, made)
    return out
