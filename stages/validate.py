"""Refuse bad params before anything slow starts."""

from lmlab.check_params import validate
from lmlab.process.stage import run

if __name__ == "__main__":
    run(validate)
