"""Errors that are the user's to fix, and so are shown as one line."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class LabError(Exception):
    """Bad input, with a message that names the cause."""


class TextTooShort(LabError):
    """The text cannot support what was asked; a study reports this in place of a result."""


class Failure(LabError):
    """A run gave no model. Its side has this verdict in place of a score, and the others go on."""

    verdict = "failed"


class Invalid(Failure):
    """The model reads what it must not, or its predictions are not probabilities."""

    verdict = "invalid"


class Aborted(Failure):
    """The machine had a part in it, as when memory ran out, so it is no result to keep."""


def is_out_of_memory(error: BaseException) -> bool:
    """Torch has no class of its own for this on a CPU."""
    in_torch = isinstance(error, RuntimeError) and re.search("(allocate|out of) memory", str(error))
    return bool(in_torch) or isinstance(error, MemoryError)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process without a traceback on anything that is not a bug."""
    atexit.register(gc.freeze)  # or, with torch loaded, a last collection takes half a second
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again on its way out; give that somewhere to go.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LabError, OSError) as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit("error: out of memory; the model, the batch or the text is too large for it")
    except KeyboardInterrupt:
        sys.exit(130)
