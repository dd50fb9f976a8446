"""lmlab from Python. The command line only calls what is here.

Each name is imported on first use, so that nothing waits for torch or DVC without need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmlab.commands.checking import check as check
    from lmlab.commands.compare import compare as compare
    from lmlab.commands.model import Model as Model
    from lmlab.commands.model import load as load
    from lmlab.commands.repro import repro as repro
    from lmlab.commands.sizing import optimal_size as optimal_size
    from lmlab.commands.sizing import size as size
    from lmlab.commands.train import train as train
    from lmlab.core.errors import LabError as LabError
    from lmlab.pipeline.leftovers import clean as clean
    from lmlab.pipeline.status import problems as problems
    from lmlab.scaffold.create import init as init
    from lmlab.scaffold.upgrade import upgrade as upgrade

_HOMES = {
    "LabError": "core.errors",
    "check": "commands.checking",
    "compare": "commands.compare",
    "init": "scaffold.create",
    "upgrade": "scaffold.upgrade",
    "Model": "commands.model",
    "load": "commands.model",
    "repro": "commands.repro",
    "optimal_size": "commands.sizing",
    "train": "commands.train",
    "size": "commands.sizing",
    "clean": "pipeline.leftovers",
    "problems": "pipeline.status",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"lmlab.api has no {name}")
    return getattr(import_module(f"lmlab.{_HOMES[name]}"), name)
