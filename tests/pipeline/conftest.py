import labs
import pytest


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A lab that has run and is committed. Tests that use it share one worker."""
    folder = tmp_path_factory.mktemp("labs") / "my lab"
    fast = {"net": {"width": 16, "context": 512}, "train": {"steps": 20}}
    study = {"factors": [1, 2], "methods": {"yarn": {"method": "yarn"}}}
    labs.create(
        folder,
        ["kn6", "dense", "moe", "fast"],
        recipes={"fast": fast},
        studies={"extension": {"dense": study}},
    )
    labs.run(folder, "lmlab repro -j 1 && git add --all && git commit --quiet --message Results")
    return folder


@pytest.fixture
def lab(finished, tmp_path):
    return labs.copy(finished, tmp_path / "copy")


@pytest.fixture(scope="session")
def counted_once(tmp_path_factory):
    folder = labs.create(tmp_path_factory.mktemp("labs") / "lab", ["kn6"])
    labs.run(folder, "lmlab repro -j 1 && git add --all && git commit --quiet --message Results")
    return folder


@pytest.fixture
def counted(counted_once, tmp_path):
    """A lab of one count model, which runs in no time."""
    return labs.copy(counted_once, tmp_path / "counted")
