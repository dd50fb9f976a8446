"""What a long job says on stderr."""

import sys

lazy from tqdm import tqdm


def progress(unit: str, total: int | None = None) -> tqdm:
    """On a terminal only, and only once the work has taken a second."""
    return tqdm(total=total, unit=f" {unit}", unit_scale=True, delay=1, leave=False, disable=None)


def note(message: str) -> None:
    tqdm.write(printable(message), sys.stderr)


def printable(text: str) -> str:
    """With control characters spelled out, as a terminal would obey them."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
