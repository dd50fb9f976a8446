"""Tokenizers and count models."""

import json
import sysconfig
from collections import Counter
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import tiktoken
import tokenizers
lazy import rustbpe

from benchmarks.harness import THREADS, race, show
from benchmarks.scale import TEXTS, invent
from lmlab import api
from lmlab.core.files import stored_blocks
from lmlab.core.params import Params
from lmlab.corpus.gather import gather
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.sources import locate
from lmlab.ngram.counts import count
from lmlab.ngram.smoothing import NgramConfig, fit, smooth
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.chunks import CHUNK
from lmlab.tokenizers.tokens import Dataset, encode, primed
from lmlab.tokenizers.words import train_words

VOCAB = 1024
# The Rust peers' engine unrolls a bounded repeat, so they get the same rule without bounds.
UNBOUNDED = CHUNK.replace("{0,65534}", "*").replace("{1,65535}", "+")


@cache
def texts():
    """The lab's training text, and ten times as much of another kind."""
    config = Params().get("corpus", CorpusConfig)
    with TemporaryDirectory() as folder:
        gather(locate(config, Path(folder)), config, Path(folder))
        whole = "".join(stored_blocks(Path(folder, "corpus.txt")))
    train = whole[: int(0.9 * len(whole))]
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
    sides = {"lmlab": lambda: ours, "tokenizers": lambda: theirs}
    if find_spec("rustbpe"):  # it needs a Rust compiler
        sides["rustbpe"] = lambda: rust
    return sides


def _encoding(text):
    tokenizer = train_bpe([text], VOCAB)

    lines = text.splitlines(keepends=True)
    size = -(-len(lines) // 64)
    parts = ["".join(lines[n : n + size]) for n in range(0, len(lines), size)]  # for both cores

    def tik(in_parts=False):
        ranks = {piece: rank for rank, piece in enumerate(tokenizer.pieces)}
        encoding = tiktoken.Encoding(
            "", pat_str=UNBOUNDED, mergeable_ranks=ranks, special_tokens={}
        )
        if in_parts:
            return partial(encoding.encode_ordinary_batch, parts, num_threads=THREADS)
        return partial(encoding.encode_ordinary, text)

    return {
        "lmlab": lambda: partial(encode, tokenizer, text),
        "tokenizers": lambda: partial(_hugging_face(tokenizer).encode, text),
        "tokenizers, in parts": lambda: partial(_hugging_face(tokenizer).encode_batch_fast, parts),
        "tiktoken": tik,
        "tiktoken, in parts": partial(tik, True),
    }


def _invented(kind, megabytes):
    with TemporaryDirectory() as folder:
        invent(Path(folder, "text"), megabytes, *TEXTS[kind][1:])
        return Path(folder, "text").read_text("utf-8")


def bpe():
    for name, text in (texts() | {"made-up Han": _invented("100 MB Han", 3)}).items():
        about = f"{name}, {len(text):,} characters"
        show(f"Training {VOCAB:,} BPE tokens on {about}", race(_training(text), 3))
        show(f"Encoding {about}", race(_encoding(text), 3))


def _scoring(folder, tokenizer, train, text, order):
    """KenLM gets the model as an ARPA file, and the text already spelled as that file's words."""
    import kenlm  # it does not build everywhere

    tokens = primed(tokenizer, tokenizer.pieces.index(b"\n"), [train])
    config = NgramConfig(tokenizer="any", smoothing="modified-kneser-ney", order=order)
    fit(Dataset(tokenizer, tokens, tokens), config).write(folder / "model")
    api.load(folder / "model").export(folder / "model.arpa")
    spelled = api.load(folder / "model").arpa_words(text)
    quiet = kenlm.Config()
    quiet.show_progress, quiet.arpa_complain = False, kenlm.ARPALoadComplain.NONE

    def ours():
        return partial(api.load(folder / "model").score_text, text)

    def theirs(method="score"):
        model = kenlm.Model(str(folder / "model.arpa"), quiet)
        return partial(getattr(model, method), spelled, bos=False, eos=False)

    def each_token():
        scores = theirs("full_scores")
        return lambda: list(scores())

    loaded = {"lmlab": ours, "kenlm, total": theirs, "kenlm, each token": each_token}
    return loaded, {"lmlab": lambda: lambda: ours()(), "kenlm": lambda: lambda: theirs()()}


def ngram_scoring():
    if not find_spec("kenlm"):
        print("\nScoring a count model is skipped, as kenlm is not installed")
        return
    han, latin = _invented("100 MB Han", 12), _invented("10 MB", 12)
    cases = {
        "a 6-gram of Han characters": (CharacterTokenizer(han), han, 2_000_000, 6),
        "a 5-gram of words": (train_words([latin], 65_536), latin, 6_000_000, 5),
    }
    for name, (tokenizer, text, size, order) in cases.items():
        with TemporaryDirectory() as folder:
            loaded, cold = _scoring(Path(folder), tokenizer, text[:size], text[-size:], order)
            show(f"Scoring {size:,} characters with {name}", race(loaded, 3))
            show("The same, with the model loaded from its files", race(cold, 1))
