"""What the last digits of a result depend on, beside the run and the code."""

import json
import os
import platform
from functools import cache
from hashlib import sha256

import numpy as np
import torch

type Machine = dict[str, str]
LIBRARIES = ("python", "torch", "numpy")  # the keys that every worker must agree on
# These choose among the processor's instructions.
SWITCHES = ("ATEN_CPU_CAPABILITY", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA")


@cache
def this_machine() -> Machine:
    instructions = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
    switches = [os.environ.get(name) for name in SWITCHES]
    kind = sha256(repr((instructions, switches)).encode()).hexdigest()[:8]
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "torch": str(torch.__version__).partition("+")[0],
        "numpy": np.__version__,
        "processor": f"{platform.machine()} {kind}",
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else "",
    }


if __name__ == "__main__":
    print(json.dumps(this_machine()))
