"""How well samples read under each sampler. `make bench ONLY=samples`."""

import lzma
import os
import sysconfig
from bisect import bisect_left
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lmlab import api
from lmlab.comparisons.words.kinds import known_words, real_share, repetition
from lmlab.core.arrays import in_shared_passage
from lmlab.models.loading import for_sampling
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate
from lmlab.sampling.writing import as_text

ROWS, TOKENS = 32, 500
PASSAGE = 50  # characters in a row that count as copied
SAMPLERS = [{"temperature": 1}, {"temperature": 0.8}, {"top_p": 0.8}, {"min_p": 0.05}]
CHOSEN_ON = {"fast": ["prose", "verse", "code", "manual"], "kn6": ["verse", "manual"]}
CHECKED_ON = {"fast": ["notes"], "kn6": ["notes", "prose"]}


def _joined(paths):
    return "".join(path.read_text("utf-8") for path in sorted(paths))


def _texts():
    mirror, library = Path(os.environ["LMLAB_MIRROR"]), Path(sysconfig.get_path("stdlib"))
    manual = Path(__file__).parents[1] / "tests/data/python-reference.txt.xz"
    return {
        "prose": (mirror / "alice.txt").read_text("utf-8"),
        "verse": (mirror / "tinyshakespeare.txt").read_text("utf-8"),
        "code": _joined(library.glob("asyncio/*.py")),
        "notes": _joined(library.glob("idlelib/*.txt")),
        "manual": lzma.decompress(manual.read_bytes()).decode(),
    }


def _trained(recipe, training, held_out):
    with TemporaryDirectory() as folder:
        train, valid = Path(folder, "train.txt"), Path(folder, "valid.txt")
        train.write_text(training, "utf-8")
        valid.write_text(held_out, "utf-8")
        return api.train(train, Path(folder, "model"), recipe, corpus={"valid": str(valid)})


def _written(model, sampler):
    """In one batch, so all follow the same excerpts."""
    prompts = np.full((ROWS, 1), model.primer)
    rows = np.stack(list(generate(for_sampling(model, 0), prompts, TOKENS, sampler)), 1)
    return ["".join(as_text(model.tokenizer, row)) for row in rows]


def _passages(model, text):
    """As many and as long as the samples."""
    tokens = model.encode(text)
    starts = np.linspace(0, len(tokens) - TOKENS, ROWS).astype(int)
    return [model.decode(tokens[start : start + TOKENS]) for start in starts]


def _code_points(text):
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def _show(name, texts, training):
    # The last word of each may be cut short.
    whole = "\0".join(text.rsplit(maxsplit=1)[0] for text in texts)
    non_words = 1 - real_share(whole, known_words(whole, [training]))
    repeated = np.mean([repetition(text) for text in texts])
    written, source = _code_points(whole), _code_points(training)

    def copied(length):
        return in_shared_passage(written, [source], length).mean()

    lengths = range(1, max(map(len, texts)) + 1)
    longest = bisect_left(lengths, True, key=lambda length: not copied(length))
    shares = f"{non_words:9.1%}{repeated:10.1%}{copied(PASSAGE):8.1%}"
    print(f"  {name:36}{shares}{longest:9}", flush=True)


def _measure(recipe, name, text):
    cut = text.index("\n", len(text) * 9 // 10) + 1
    training, held_out = text[:cut], text[cut:]
    model = _trained(recipe, training, held_out)
    print(f"\n{f'{recipe} on {name}':38}non-words  repeated  copied  longest")
    _show("held-out text", _passages(model, held_out), training)
    for settings in SAMPLERS:
        label = ", ".join(f"{key} {value}" for key, value in settings.items())
        _show(label, _written(model.raw, Sampler(**settings)), training)


def samples():
    texts = _texts()
    for recipe, names in [*CHOSEN_ON.items(), *CHECKED_ON.items()]:
        for name in names:
            _measure(recipe, name, texts[name])
