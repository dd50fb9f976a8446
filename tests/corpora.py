"""Made-up documents, and the corpus and split stages' work with no lab around it."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmlab.core.params import parse
from lmlab.corpus.gather import gather
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.sources import locate
from lmlab.corpus.split import SplitConfig, split

_random = np.random.default_rng(0)
WORDS = ["".join(_random.choice([*"abcdefghijklmné"], _random.integers(2, 8))) for _ in range(900)]


def prose(words, seed=0):
    """Lines of words that are as frequent as Zipf's law has them."""
    random = np.random.default_rng(seed)
    chosen = np.array(WORDS, object)[random.zipf(1.1, words) % len(WORDS)]
    return "".join(chosen + random.choice([*"        \n"], words).astype(object)).strip()


def stories(count, words=40):
    return [prose(words, seed) for seed in range(count)]


def write(files, folder="in"):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)


def _fresh(name):
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir()
    return Path(name)


class Corpus(NamedTuple):
    text: str
    summary: dict
    remarks: list


def packed(path, **settings):
    config = parse(CorpusConfig, {"path": path} | settings, "corpus")
    sources = locate(config, Path("downloads"))
    summary = gather(sources, config, _fresh("raw"))
    return Corpus(Path("raw/corpus.txt").read_bytes().decode(), summary, sources.remarks)


def splits(path, corpus=None, **settings):
    """Each text that the split stage writes, by name, and its summary."""
    packed(path, **corpus or {})
    summary = split(Path("raw"), SplitConfig(**settings), _fresh("splits"))
    texts = {file.stem: file.read_bytes().decode() for file in Path("splits").rglob("*.txt")}
    return texts | {"summary": summary}
