"""What a study is given.

A study is a folder under lmlab/studies. Its measure.py has `Settings`, its config; `SUBJECTS`, the
block of params.yaml that its entries are named after, if any; and `measure(entry, settings)`.
If `Settings` has `needs(net)`, that names what the subject lacks, before any training.
Its figure.py and passage.md, which it may do without, put the results in the report.
"""

from dataclasses import dataclass
from pathlib import Path

from lmlab.core.params import Runtime


@dataclass(frozen=True)
class StudyEntry:
    name: str
    runtime: Runtime
    folder: Path  # for tables beside the summary
