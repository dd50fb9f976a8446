"""`lmlab init` away from the checkout: from a built wheel, and from a lab."""

import sys
import zipfile

import labs
import tiny


def test_a_wheel_makes_the_same_lab_as_the_checkout(tmp_path):
    labs.run(tiny.ROOT, f"{sys.executable} -m hatchling build -t wheel -d '{tmp_path}'")
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    init = "python -m lmlab.cli init --profile demo"
    where = "python -c 'import lmlab; print(lmlab.__file__)'"
    assert "site/lmlab" in labs.run(tmp_path, f"{where}; {init} a", PYTHONPATH="site")
    labs.run(tmp_path, f"{init} b")
    trees = (labs.run(tmp_path / lab, "git status --short; git ls-tree -r HEAD") for lab in "ab")
    assert next(trees) == next(trees)
    assert "pytest" not in (tmp_path / "a/Makefile").read_text()


def test_a_lab_makes_new_labs_from_the_original_params(tmp_path):
    lab = labs.create(tmp_path / "lab", ["kn6"])
    labs.run(lab, "python -m lmlab.cli init ../child", PYTHONPATH="src")
    for name in ("params.yaml", "claims.yaml"):
        assert (tmp_path / "child" / name).read_bytes() == (tiny.ROOT / name).read_bytes()
