"""Comparing two models, or one model in two revisions."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

from lmlab.analysis import intervals
from lmlab.commands import catalogue
from lmlab.commands.model import File, Model, load
from lmlab.comparisons.caveats import caveats
from lmlab.comparisons.sides import Reader, Side, judged_on, obstacle
from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.folders import SCORES, seed_folders
from lmlab.core.params import flatten
from lmlab.corpus.documents import read_text
from lmlab.corpus.read import limited, rereadable
from lmlab.corpus.settings import Reading
from lmlab.scoring.tables import join

FEWEST_CHARACTERS, MOST_BYTES = 200, 50_000_000


def _reader(revision: str) -> Reader:
    if not revision:
        return Path.read_bytes
    from lmlab.pipeline.engine import revision_reader  # DVC is slow to import

    return revision_reader(revision)


def _from_pipeline(spec: str) -> Side:
    if catalogue.is_outside(spec):
        raise LabError(f"{spec} has no scores in this lab; give a --text to score")
    name, _, revision = spec.partition("@")
    if not revision and name not in catalogue.known_models():
        if Path(spec).is_dir():
            raise LabError(f"{spec} is a folder, which has no scores; give a --text to score")
        raise catalogue.unknown(name)
    if not revision and (SCORES / name).exists():
        catalogue.refuse_stale(SCORES / name, name)
    read = _reader(revision)
    try:
        return Side.scored(name, json.loads(read(SCORES / name / "summary.json")), read)
    except FileNotFoundError:
        step = "`dvc fetch` for it, if it had them" if revision else f"`lmlab repro {name}`"
        raise LabError(f"there are no scores of {spec}; run {step}") from None


def _seeds(model: str) -> list[Model]:
    later = [] if catalogue.is_outside(model) else seed_folders(catalogue.model_folder(model))[1:]
    return [load(model), *map(load, later)]


def _on_text(seeds: list[Model], path: Path, reading: Reading) -> Side:
    texts = [seed.read(path, reading) for seed in seeds]
    tables = [join(text.rows()) for text in texts]
    score = texts[0].score(tables[:1]).to_json() | {"vocabulary_sha256": texts[0].vocabulary}
    return Side.of(seeds[0].config, tables, score)


def _on_file(a: str, b: str, file: Path, *how: Any) -> list[Side]:
    """Both read the file alike: as `how` says, or else as the corpus of `a` was read."""
    models = [_seeds(name) for name in (a, b)]
    reading = models[0][0].reading(*how)
    with rereadable(file) as path:
        blocks = limited(map(str.encode, read_text(path, reading)), MOST_BYTES, str(file))
        if sum(len(block.decode()) for block in blocks) < FEWEST_CHARACTERS:
            raise LabError(f"an interval needs a text of {FEWEST_CHARACTERS} characters or more")
        return [_on_text(seeds, path, reading) for seeds in models]


def _changes(a: Json, b: Json) -> Json:
    """The params that differ, the tokenizer's and the corpus's included, where both record them."""
    both = bool(a.get("made_from") and b.get("made_from"))
    old, new = (flatten(each["params"] | (each["made_from"] if both else {})) for each in (a, b))
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def compare(
    a: str,
    b: str,
    text: File | None = None,
    encoding: str = "utf-8",
    field: str | None = None,
    separator: str | None = None,
) -> Json:
    """`b` against `a`: each `NAME` or `NAME@REVISION`, or, given a `text`, a name or a folder."""
    if text:
        first, second = _on_file(a, b, Path(text), encoding, field, separator)
    else:
        first, second = _from_pipeline(a), _from_pipeline(b)
    if first.text_sha256 != second.text_sha256:
        raise LabError(f"{a} and {b} were scored on different texts, so they do not compare")
    if why := obstacle({a: first, b: second}, a, b):
        raise LabError(why)
    return {
        **intervals.compare(first.losses, second.losses),
        "text": str(text) if text else judged_on(first.config),
        "bpc" if first.unit == "character" else "bpw": [fmean(first.seeds), fmean(second.seeds)],
        "seeds": [first.seeds, second.seeds],
        "params": _changes(first.config, second.config),
        "caveats": list(caveats({a: first.config, b: second.config})),
    }


def describe(result: Json, a: str, b: str) -> str:
    lines = [f"{key}: {old} -> {new}" for key, (old, new) in result["params"].items()]
    lines = [*(lines or ["The params are the same."]), ""]
    unit = "character" if "bpc" in result else "word"
    unit += " of the test text" if result["text"] == "test" else ""
    for name, seeds in zip((a, b), result["seeds"], strict=True):
        each = f" (seeds: {', '.join(f'{bpc:.4f}' for bpc in seeds)})" if seeds[1:] else ""
        lines.append(f"{name}: {fmean(seeds):.4f} bits per {unit}{each}")
    difference = f"difference: {result['difference']:+.4f}"
    if result["verdict"] == "needs seeds":
        advice = "A verdict needs seeds: one run of a network may be luck. Give each `seeds: 3`."
        return "\n".join([*lines, difference, *result["caveats"], advice])
    relation = "within noise of" if result["verdict"] == "within noise" else "{verdict} than"
    lines += [
        difference + " (95% interval {low:+.4f} to {high:+.4f})".format(**result),
        *result["caveats"],
        f"{b} is {relation.format(**result)} {a}.",
        f"A true difference of {result['detectable']:.4f} would be found four times in five.",
    ]
    return "\n".join(lines)
