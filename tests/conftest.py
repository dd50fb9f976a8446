import os
from importlib import import_module

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(params=[pytest.param("kenlm", marks=pytest.mark.kenlm)])
def kenlm():
    if os.environ.get("CI"):
        return import_module("kenlm")
    return pytest.importorskip("kenlm", reason="kenlm needs a C++ compiler")


@pytest.fixture(autouse=True)
def _away_from_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LMLAB_MIRROR", raising=False)
