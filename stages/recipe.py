"""Write out one recipe in full, so that DVC sees an edit of any recipe that it extends."""

from lmlab.core.files import write_json
from lmlab.core.folders import RECIPES
from lmlab.core.params import Params
from lmlab.lab.stage.main import run


def main(params: Params, name: str) -> None:
    write_json(RECIPES / f"{name}.json", params.recipe(name))


if __name__ == "__main__":
    run(main)
