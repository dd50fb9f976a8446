"""Tokenizers and count models."""

import json
import sysconfig
from collections import Counter
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import rustbpe
import tiktoken
import tokenizers

from benchmarks.harness import race, show
from benchmarks.scale import TEXTS, invent
from lmlab.core.params import Params
from lmlab.corpus.documents import CorpusConfig, pack
from lmlab.corpus.download import fetch
from lmlab.corpus.listing import list_files
from lmlab.corpus.split import SplitConfig
from lmlab.ngram.counts import count
from lmlab.ngram.smoothing import smooth
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.chunks import CHUNK
from lmlab.tokenizers.tokens import encode

VOCAB = 1024
# The Rust peers' engine unrolls a bounded repeat, so they get the same rule without bounds.
UNBOUNDED = CHUNK.replace("{0,65534}", "*").replace("{1,65535}", "+")


@cache
def texts():
    """The lab's training text, and ten times as much of another kind."""
    config = Params().get("corpus", CorpusConfig)
    with TemporaryDirectory() as folder:
        files = list_files(Path(config.path)) or [fetch(config.url, config.sha256, Path(folder))]
        whole = pack(files, config)[0].decode()
    train = whole[: SplitConfig().cut(len(whole))]
    library = Path(sysconfig.get_path("stdlib"))
    sources = (f for f in sorted(library.rglob("*.py")) if "site-packages" not in f.parts)
    code = "".join(file.read_text("utf-8", errors="ignore") for file in sources)
    return {"the training text": train, "Python's library": code[: 10 * len(train)]}


def dictionary_kneser_ney(text, order):
    """The same tables as ours: for each order, counts, and each context's total and backoff."""
    counts, tables = Counter(text[i : i + order] for i in range(len(text) - order + 1)), []
    for _ in range(order):
        of = Counter(counts.values())
        discount, totals, kinds = of[1] / (of[1] + 2 * of[2] or 1), Counter(), Counter()
        for gram, times in counts.items():
            totals[gram[:-1]] += times
            kinds[gram[:-1]] += 1
        tables.append((counts, totals, {c: discount * n / totals[c] for c, n in kinds.items()}))
        counts = Counter(gram[1:] for gram in counts)
    return tables


def ngram():
    for name, text in texts().items():

        def ours(text=text):
            tokenizer = CharacterTokenizer(text)
            size = len(tokenizer.pieces)
            return lambda: smooth(*count(encode(tokenizer, text), size, 6), "kneser-ney")

        sides = {"lmlab": ours, "dictionaries": lambda t=text: partial(dictionary_kneser_ney, t, 6)}
        show(f"Fitting the 6-gram on {name}, {len(text):,} characters", race(sides, 3))


def _hugging_face(tokenizer):
    return tokenizers.Tokenizer.from_str(json.dumps(tokenizer.to_json()))


def _training(text):
    lines = text.splitlines(keepends=True)  # so that the peers can use both cores

    def theirs():
        alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
        options = {"vocab_size": VOCAB, "initial_alphabet": alphabet, "show_progress": False}
        trainer = tokenizers.trainers.BpeTrainer(**options)
        _hugging_face(BpeTokenizer([])).train_from_iterator(lines, trainer)

    def rust():
        rustbpe.Tokenizer().train_from_iterator(iter(lines), VOCAB, pattern=UNBOUNDED)

    ours = partial(train_bpe, [text], VOCAB)
    return {"lmlab": lambda: ours, "tokenizers": lambda: theirs, "rustbpe": lambda: rust}


def _encoding(text):
    tokenizer = train_bpe([text], VOCAB)

    def tik():
        ranks = {piece: rank for rank, piece in enumerate(tokenizer.pieces)}
        encoding = tiktoken.Encoding(
            "", pat_str=UNBOUNDED, mergeable_ranks=ranks, special_tokens={}
        )
        return partial(encoding.encode_ordinary, text)

    return {
        "lmlab": lambda: partial(encode, tokenizer, text),
        "tokenizers": lambda: partial(_hugging_face(tokenizer).encode, text),
        "tiktoken": tik,
    }


def _unspaced():
    with TemporaryDirectory() as folder:
        invent(Path(folder, "text"), 3, *TEXTS["100 MB Han"][1:])
        return Path(folder, "text").read_text("utf-8")


def bpe():
    for name, text in (texts() | {"made-up Han": _unspaced()}).items():
        about = f"{name}, {len(text):,} characters"
        show(f"Training {VOCAB:,} BPE tokens on {about}", race(_training(text), 3))
        show(f"Encoding {about}", race(_encoding(text), 3))
