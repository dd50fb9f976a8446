"""What an output was really made from.

DVC hashes a stage's inputs after it ends, so an edit in that moment files the old output under the
new inputs. The record is the stage's own word, and it travels with the output.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lmlab.core.files import Json, read_json, write_json
from lmlab.core.folders import RECORD, RECORDS
from lmlab.core.params import Params, lookup

LIBRARIES = ("matplotlib", "numpy", "pandas", "pyarrow", "regex", "scipy", "torch")
type Digests = dict[str, str | None]  # by the path from the lab's top folder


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
