"""What a study is given.

A study is a module here with three names: `Settings`, its config; `SUBJECTS`, the block of
params.yaml that its entries are named after, if any; and `measure(job, settings)`.
If `Settings` has `needs(net)`, that names what the subject lacks, before any training.
"""

from dataclasses import dataclass
from pathlib import Path

from lmlab.core.params import Runtime


@dataclass(frozen=True)
class Job:
    name: str  # of the entry
    runtime: Runtime
    folder: Path  # for tables beside the summary
