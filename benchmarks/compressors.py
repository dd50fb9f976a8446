"""Adaptive compressors as language models that need no outside data.

The loss on the validation text is the compressed size of the whole corpus less that of the
training part. Both run on one core, as they cannot use two without losing compression.
"""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pyppmd

# `-m5` picks a model for each input, which would make the difference meaningless. So one is fixed.
ZPAQ_MODEL = (
    "x4,0w2c0,1010,255i1c256ci1,1,1,1,1,1,2ac0,2,0,255i1c0,3,0,0,255i1c0,4,0,0,0,255i1mm16ts19t0"
)


def ppmd(data):
    return len(pyppmd.compress(data, max_order=6, mem_size=192 << 20))


def zpaq(data):
    with TemporaryDirectory() as folder:
        Path(folder, "text").write_bytes(data)
        command = ["zpaq", "add", "archive.zpaq", "text", "-method", ZPAQ_MODEL, "-threads", "1"]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return Path(folder, "archive.zpaq").stat().st_size


def installed():
    if not shutil.which("zpaq"):
        print("  zpaq is left out, as it is not on the PATH")
        return {"PPMd": ppmd}
    return {"PPMd": ppmd, "zpaq": zpaq}


def bits_per_character(compress, train, valid):
    return 8 * (compress(train + valid) - compress(train)) / len(valid.decode())
