"""Write out what a network's stage cannot name to DVC: all its recipes, and its idea's files."""

from os.path import relpath
from pathlib import Path

from lmlab.core.files import atomic_folder, write_json, write_text
from lmlab.core.folders import ENTRIES, IDEA_LINKS
from lmlab.core.ideas import Idea, idea_path
from lmlab.core.params import Params
from lmlab.lab.stage.main import run


def main(params: Params) -> None:
    files: set[Path] = set()
    with atomic_folder(ENTRIES) as folder:
        write_text(folder / "README", "DVC retrains a network when its file here changes.\n")
        for name in params.names("networks"):
            entry = {"recipe": params.recipe(params.get(f"networks.{name}.recipe", str))}
            if path := idea_path(params, name):
                idea = Idea.read(path)
                entry["idea"] = {"sha256": idea.digest}
                files |= {source.path for source in idea.sources.values()}
            write_json(folder / f"{name}.json", entry)
    # A stage's deps cannot be a list of any length. An edit shows as a change of this output.
    with atomic_folder(IDEA_LINKS) as folder:
        write_text(folder / "README", "Through these links, DVC sees an edit of an idea.\n")
        for number, file in enumerate(sorted(files)):
            (folder / str(number)).symlink_to(relpath(file, IDEA_LINKS))


if __name__ == "__main__":
    run(main)
