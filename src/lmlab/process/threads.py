"""Sharing the cores with other programs."""

import os


def spin_briefly() -> None:
    """Have torch's idle threads sleep soon. This must come before torch is imported.

    By default each spins for milliseconds while it waits for another, so that one busy core
    elsewhere makes a small network's step a hundred times slower.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
