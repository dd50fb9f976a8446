"""Refuse bad params, and texts that DVC would hang on, before anything slow starts."""

from lmlab.core.files import write_text
from lmlab.core.folders import VALIDATED
from lmlab.core.params import Params
from lmlab.lab.stage.main import run
from lmlab.lab.stage.workspace import refuse_pipes
from lmlab.lab.validation import validate


def main(params: Params) -> None:
    validate(params)
    refuse_pipes(params)
    write_text(VALIDATED, "The validate stage has passed here.\n")


if __name__ == "__main__":
    run(main)
