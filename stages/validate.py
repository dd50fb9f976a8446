"""Refuse bad params before anything slow starts."""

from lmlab.core.stage import run
from lmlab.validation import validate

if __name__ == "__main__":
    run(validate)
