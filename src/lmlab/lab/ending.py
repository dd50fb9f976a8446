"""How a command or a stage ends."""

import atexit
import gc
import signal
import sys


def interrupt_on_request() -> None:
    """As Ctrl-C does, which removes temporary files. Under nohup, a hang-up stays ignored."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def end_quietly() -> None:
    """Call before `plain_errors`. That skips the last collection, and Triton would list leaks."""
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else None)
