"""Whether a text is a sorted list, whose end is no fair sample of it."""

from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import regex

SAMPLED_LINES = 200
NUMBERING = regex.compile(r"(?:\W|\d+(?=\D)|\b[ivxlcdm]+\W)+")  # as in 3:14, 2024-01-05 or xiv.


def is_sorted(path: Path) -> bool:
    """Whether the words of lines from all over the file are in alphabetical order, or reversed."""
    lines = []
    with path.open("rb") as file:
        for start in np.arange(SAMPLED_LINES) * path.stat().st_size // SAMPLED_LINES:
            file.seek(int(start))
            file.readline(1 << 16)  # the rest of a line
            lines.append(file.readline(100).decode(errors="ignore").strip())
    # Lines that only their numbers put in order, as with verses or dates, are as they were written.
    keys = (NUMBERING.sub(" ", line.casefold()).strip() for line in lines if line)
    rises = [a < b for a, b in pairwise(key for key, _ in groupby(keys))]
    return len(rises) >= 30 and not 0.15 < np.mean(rises) < 0.85
