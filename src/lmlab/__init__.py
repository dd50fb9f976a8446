import sys

if sys.version_info < (3, 15):  # noqa: UP036  (or the next import ends in a SyntaxError)
    sys.exit(f"error: lmlab needs Python 3.15 or newer, and this is {sys.version.split()[0]}")
