"""What an output was really made from.

DVC hashes a stage's inputs after it ends, so an edit in that moment files the old output under the
new inputs. The record is the stage's own word, and it travels with the output.

A clone has no data, so the stage that gathers all results takes the others' records into its own.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from lmlab.core.errors import LabError
from lmlab.core.files import read_json, write_json
from lmlab.core.folders import RECORD, RECORDS
from lmlab.core.params import Json, Params, lookup, read_yaml
from lmlab.lab.stage.inputs import digest

LIBRARIES = ("matplotlib", "numpy", "pandas", "pyarrow", "regex", "scipy", "torch")
type Digests = dict[str, str | None]  # by the path from the lab's top folder
DATA = Path("data")  # a clone has the other records, and checks them itself


def _canonical(value: Any) -> str:
    return json.dumps(value, default=str)  # `Params` has sorted the keys


def _machine() -> Json:
    """The precision of a network's training is in its config.json; all else is in fp32 or more."""
    loaded = {name: sys.modules[name] for name in LIBRARIES if name in sys.modules}
    on_gpu = "torch" in loaded and loaded["torch"].cuda.is_initialized()
    return {
        "device": loaded["torch"].cuda.get_device_name() if on_gpu else "cpu",
        "libraries": {name: str(module.__version__) for name, module in loaded.items()},
    }


@dataclass
class Record:
    params: Json  # by their dotted paths
    code: Digests
    inputs: Digests

    def write(self, path: Path) -> None:
        """With its fingerprint, and what this process ran on."""
        text = _canonical({name: dict(sorted(part.items())) for name, part in vars(self).items()})
        fingerprint = hashlib.sha256(text.encode()).hexdigest()
        write_json(path, {"fingerprint": fingerprint} | _machine() | json.loads(text))

    @classmethod
    def among(cls, outputs: list[Path]) -> Self:
        """That of the stage with these outputs. It is empty if the stage left none."""
        for output in outputs:
            path = output if output.parent.name == RECORDS.name else output / RECORD
            if path.is_file():
                stored = read_json(path)
                return cls(stored["params"], stored["code"], stored["inputs"])
        return cls({}, {}, {})

    def differences(self, params: Params, digest: Callable[[Path], str | None]) -> list[str]:
        """What is no longer as recorded. `digest` gives None for a file that it cannot judge."""
        edited = [
            path
            for path, value in self.params.items()
            if _canonical(lookup(params.tree, path)) != _canonical(value)
        ]
        files = (self.code | self.inputs).items()
        return edited + [name for name, md5 in files if digest(Path(name)) not in (md5, None)]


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
