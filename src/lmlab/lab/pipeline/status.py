"""Whether results still follow from the code, the params and the text, and what removed stages
have left behind.
"""

from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.params import read_yaml
from lmlab.lab.pipeline.engine import Pipeline, locked, read_only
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


def problems() -> list[str]:
    """Stale stages, and what removed stages have left behind."""
    with read_only() as pipeline:
        stale = [name for name in pipeline.names if pipeline.is_stale(name, allow_missing=True)]
        gone = leftovers(pipeline)
    paths = sorted(path.as_posix() for outputs in gone.values() for path in outputs)
    left = [*(f"{name} in {LOCK}" for name in gone), *paths]
    return [f"stale: {name}" for name in stale] + [f"left behind: {each}" for each in left]


def _is_stale(pipeline: Pipeline, name: str, allow_missing: bool = False) -> bool:
    """An edit of any entry reruns `entries`, but a network's record knows its own."""
    return name != "entries" and pipeline.is_stale(name, allow_missing)


def current_outputs() -> set[Path]:
    """The outputs of the stages that are up to date, along with all that they need."""
    current: set[str] = set()
    with read_only() as pipeline:
        for name in pipeline.names:
            if current >= pipeline.needs(name) and not _is_stale(pipeline, name):
                current.add(name)
        return {*pipeline.outputs(name) for name in current}


def is_current(targets: list[str]) -> bool:
    with read_only() as pipeline:
        return not any(_is_stale(pipeline, name) for name in pipeline.leading_to(targets))


def refuse_stale(output: Path, target: str, otherwise: str = "") -> None:
    """Fail unless the stage that makes `output`, and all that it needs, are up to date."""
    with read_only() as pipeline:
        makers = [name for name in pipeline.names if output in pipeline.outputs(name)]
        for name in pipeline.leading_to(makers) if makers else []:
            if _is_stale(pipeline, name, allow_missing=True):
                raise LabError(
                    f"{output.name} is out of date, as {name} is stale; "
                    f"run `lmlab repro {target}`{otherwise}"
                )
