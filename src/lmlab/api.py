"""lmlab from Python. The command line only calls what is here.

Each name is imported on first use, so that nothing waits for torch or DVC without need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmlab.core.errors import LabError as LabError
    from lmlab.lab.checking import check as check
    from lmlab.lab.compare import compare as compare
    from lmlab.lab.create import init as init
    from lmlab.lab.model import Model as Model
    from lmlab.lab.model import load as load
    from lmlab.lab.parallel import repro as repro
    from lmlab.lab.sizing import optimal_size as optimal_size
    from lmlab.lab.sizing import size as size
    from lmlab.lab.status import clean as clean
    from lmlab.lab.status import problems as problems

_HOMES = {
    "LabError": "core.errors",
    "check": "lab.checking",
    "compare": "lab.compare",
    "init": "lab.create",
    "Model": "lab.model",
    "load": "lab.model",
    "repro": "lab.parallel",
    "optimal_size": "lab.sizing",
    "size": "lab.sizing",
    "clean": "lab.status",
    "problems": "lab.status",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"lmlab.api has no {name}")
    return getattr(import_module(f"lmlab.{_HOMES[name]}"), name)
