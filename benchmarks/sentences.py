"""A word 5-gram on many sentences, from raw text, against KenLM."""

import sysconfig
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
lazy import kenlm

from benchmarks.harness import race, show
from lmlab import api
from lmlab.core.errors import LabError
from lmlab.core.params import read_yaml
from lmlab.corpus.download import fetch

COUNT = 100_000
PROFILE = Path(__file__).parents[1] / "src/lmlab/lab/scaffold/profiles/ptb.yaml"


def _spliced(lines):
    """Distinct sentences with a real text's n-grams: one line's first half, another's second."""
    lines = [words for line in lines if (words := line.split())]
    pairs = np.random.default_rng(0).integers(len(lines), size=(2 * COUNT, 2))
    halves = ((lines[a], lines[b]) for a, b in pairs)
    spliced = (" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in halves)
    return list(dict.fromkeys(spliced))[:COUNT]


def _treebank(folder):
    """Its training text, and its validation and test sentences."""
    corpus = read_yaml(PROFILE)["corpus"]
    parts = (corpus, corpus["valid"], corpus["test"])
    train, *others = (fetch(p["url"], p["sha256"], folder).read_text("utf-8") for p in parts)
    return train, _spliced("".join(others).splitlines())


def _library(_):
    """Real lines of code, none of which it was trained on."""
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    code = (f.read_text("utf-8", "ignore") for f in files if "site-packages" not in f.parts)
    lines = (line.strip() for text in code for line in text.split("\n"))
    lines = [*dict.fromkeys(line for line in lines if line and line.isprintable())]
    lines = [lines[index] for index in np.random.default_rng(0).permutation(len(lines))]
    return "\n".join(lines[COUNT:]), lines[:COUNT]


def _race(folder, name, train, sentences):
    (folder / "train.txt").write_text(train, "utf-8")
    api.train(folder / "train.txt", folder / "model", "sentences").export(folder / "model.arpa")

    def ours():
        return partial(api.load(folder / "model").score_texts, sentences, end=True)

    def theirs():
        quiet = kenlm.Config()
        quiet.show_progress, quiet.arpa_complain = False, kenlm.ARPALoadComplain.NONE
        score = kenlm.Model(str(folder / "model.arpa"), quiet).score
        return lambda: list(map(score, sentences))

    words = sum(len(sentence.split()) for sentence in sentences)
    timings = race({"lmlab": ours, "kenlm": theirs}, 7)
    show(f"{len(sentences):,} sentences from {name}, {words:,} words", timings, words, "words/s")
    same = np.isclose(ours()().bits, np.divide(theirs()(), -np.log10(2)), rtol=1e-4)
    print(f"  The two agree on {same.sum():,} of them")


def sentences():
    if not find_spec("kenlm"):
        print("\nScoring sentences is skipped, as kenlm is not installed")
        return
    for name, source in {"the Penn Treebank": _treebank, "Python's library": _library}.items():
        with TemporaryDirectory() as folder:
            try:
                _race(Path(folder), name, *source(Path(folder)))
            except LabError as error:
                print(f"\nSentences from {name} are skipped: {error}")
