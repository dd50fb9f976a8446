"""What an output was really made from.

DVC hashes a stage's inputs after it ends, so an edit in that moment files the old output under the
new inputs. The record is the stage's own word, and it travels with the output.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lmlab.core.files import Json
from lmlab.core.params import Params, lookup, read_yaml

LIBRARIES = ("matplotlib", "numpy", "pandas", "pyarrow", "regex", "scipy", "torch")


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


def describe(params: Params, code: dict[Path, str], inputs: dict[Path, str]) -> Json:
    """The record of this process, given the digest of each file."""
    made_from = {
        "params": {path: lookup(params.tree, path) for path in sorted(params.used)},
        "code": dict(sorted((file.as_posix(), md5) for file, md5 in code.items())),
        "inputs": dict(sorted((path.as_posix(), md5) for path, md5 in inputs.items())),
    }
    text = _canonical(made_from)
    fingerprint = hashlib.sha256(text.encode()).hexdigest()
    return {"fingerprint": fingerprint} | _machine() | json.loads(text)


def by_output(files: list[Path]) -> dict[Path, str]:
    """The hashes in dvc.lock of the outputs that hold these files.

    A stage that depends on a whole folder of outputs records these, since a clone has no data and
    can check nothing else.
    """
    lock = Path("dvc.lock")
    stages = read_yaml(lock)["stages"].values() if lock.exists() else []
    hashes = {Path(out["path"]): out["md5"] for stage in stages for out in stage.get("outs", [])}
    return {part: hashes[part] for file in files for part in file.parents if part in hashes}


def differences(record: Json, params: Params, digest: Callable[[Path], str | None]) -> list[str]:
    """The params and files that are no longer as recorded. `digest` gives None if it cannot say."""
    changed = [
        path
        for path, value in record["params"].items()
        if _canonical(lookup(params.tree, path)) != _canonical(value)
    ]
    files = record["code"] | record["inputs"]
    return changed + [name for name, md5 in files.items() if digest(Path(name)) not in (md5, None)]
