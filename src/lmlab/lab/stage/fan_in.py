"""For the stage that gathers the others' outputs into files that git holds.

A clone has those files and no data, so this is the last place where the other records can be read.
"""

from functools import cache
from pathlib import Path

from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import Params, lookup, read_yaml
from lmlab.lab.stage.inputs import digest
from lmlab.lab.stage.record import Record

DATA = Path("data")  # a clone has the other records, and checks them itself


class Locked:
    """What dvc.lock says of the stages that have run."""

    def __init__(self) -> None:
        lock = Path("dvc.lock")
        self.stages: Json = read_yaml(lock)["stages"] if lock.exists() else {}
        outs = [(name, out) for name, stage in self.stages.items() for out in stage.get("outs", [])]
        self.maker = {Path(out["path"]): name for name, out in outs}
        self.md5 = {Path(out["path"]): out["md5"] for _, out in outs}

    def holding(self, paths: list[Path]) -> set[Path]:
        """The outputs that are, or hold, these paths."""
        return {part for path in paths for part in (path, *path.parents) if part in self.maker}

    def paths(self, name: str, kind: str) -> list[Path]:
        return [Path(entry["path"]) for entry in self.stages[name].get(kind, [])]

    def behind(self, outputs: set[Path]) -> set[str]:
        """The stages that these outputs come from, however far back, up to any that is frozen."""
        blocks = read_yaml(Path("dvc.yaml"))["stages"]
        todo, found = {self.maker[output] for output in outputs}, set()
        while todo:
            block = blocks.get((name := todo.pop()).partition("@")[0])
            if not (lookup(block, "frozen") or lookup(block, "do.frozen")):
                found.add(name)
                todo |= {self.maker[dep] for dep in self.holding(self.paths(name, "deps"))} - found
        return found


def gathered(files: list[Path], params: Params) -> tuple[Record, list[Path]]:
    """One record for all that lies behind these files, and those of them that no stage made.

    It names each output by its hash in dvc.lock, which a clone can check.
    """
    locked = Locked()
    outputs = locked.holding(files)
    whole = Record({}, {}, {output.as_posix(): locked.md5[output] for output in outputs})

    @cache
    def now(path: Path) -> str | None:
        return None if locked.holding([path]) else digest(path)

    for name in sorted(locked.behind(outputs)):
        part = Record.among([out for out in locked.paths(name, "outs") if DATA in out.parents])
        if edited := part.differences(params, now):
            raise LabError(f"{name} was made from an earlier {edited[0]}; run `lmlab repro`")
        whole.params |= part.params
        whole.code |= part.code
        whole.inputs |= {path: md5 for path, md5 in part.inputs.items() if now(Path(path))}
    return whole, [file for file in files if not locked.holding([file])]
