"""What stages that no longer exist have left behind."""

from pathlib import Path

from lmlab.core.params import read_yaml
from lmlab.lab.pipeline.engine import Pipeline, locked
from lmlab.lab.pipeline.lockfile import LOCK


def leftovers(pipeline: Pipeline) -> dict[str, dict[Path, str]]:
    """For each such entry of dvc.lock, the outputs that no stage uses now, with their hashes."""
    gone = [name for name in pipeline.lock.entries if name not in pipeline.names]
    lock = read_yaml(LOCK)["stages"] if gone else {}
    made = {path for name in pipeline.names for path in pipeline.outputs(name)}
    read = {path for name in pipeline.names for path in pipeline.inputs(name)}
    around = {folder for path in made | read for folder in path.parents}

    def is_left(path: Path) -> bool:
        return (
            path.exists() and path not in read | around and made.isdisjoint([path, *path.parents])
        )

    outputs = {name: lock[name].get("outs", []) for name in gone}
    return {
        name: {Path(out["path"]): out["md5"] for out in outs if is_left(Path(out["path"]))}
        for name, outs in outputs.items()
    }


def _delete_cached(pipeline: Pipeline, path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        for each in path.iterdir():
            _delete_cached(pipeline, each)
        if not any(path.iterdir()):
            path.rmdir()
    elif path.is_file() and pipeline.is_cached(path):
        path.unlink()


def clean() -> None:
    """Delete the leftovers that DVC's cache has a copy of. The others stay, and stay listed."""
    with locked() as pipeline:
        for name, outputs in leftovers(pipeline).items():
            for path, md5 in outputs.items():
                if path.is_file() and pipeline.md5(path) == md5:
                    pipeline.cache(path)  # git brought it, as in a clone
                _delete_cached(pipeline, path)
            if not any(path.exists() for path in outputs):
                pipeline.lock.drop([name])
