"""Comparing two models, or one model in two revisions."""

import json
from pathlib import Path
from statistics import fmean

from lmlab.analysis import intervals
from lmlab.commands import catalogue
from lmlab.commands.model import File, load
from lmlab.comparisons.caveats import caveats
from lmlab.comparisons.sides import Reader, Side
from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.folders import SCORES, seed_folders
from lmlab.core.params import flatten
from lmlab.corpus.documents import read_text
from lmlab.scoring.tables import join

FEWEST_CHARACTERS, MOST_BYTES = 200, 50_000_000


def _reader(revision: str) -> Reader:
    if not revision:
        return Path.read_bytes
    from lmlab.pipeline.engine import revision_reader  # DVC is slow to import

    return revision_reader(revision)


def _from_pipeline(spec: str) -> Side:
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


def _on_text(model: str, text: str) -> Side:
    seeds = [load(model), *map(load, seed_folders(catalogue.model_folder(model))[1:])]
    return Side.of(seeds[0].config, (join(seed.rows([text])) for seed in seeds), len(text))


def _changes(a: Json, b: Json) -> Json:
    """The params that differ, the tokenizer's and the corpus's included, where both record them."""
    both = bool(a.get("made_from") and b.get("made_from"))
    old, new = (flatten(each["params"] | (each["made_from"] if both else {})) for each in (a, b))
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def compare(a: str, b: str, text: File | None = None, encoding: str = "utf-8") -> Json:
    """`b` against `a`: each `NAME` or `NAME@REVISION`, or, given a `text`, a name or a folder."""
    if text and Path(text).stat().st_size > MOST_BYTES:
        raise LabError(f"{text} is past the limit of {MOST_BYTES:,} bytes for a comparison")
    if text:
        content = "".join(read_text(Path(text), encoding))
        if len(content) < FEWEST_CHARACTERS:
            raise LabError(f"an interval needs a text of {FEWEST_CHARACTERS} characters or more")
        first, second = _on_text(a, content), _on_text(b, content)
    else:
        first, second = _from_pipeline(a), _from_pipeline(b)
    if first.config.get("text_sha256") != second.config.get("text_sha256"):
        raise LabError(f"{a} and {b} were scored on different texts, so they do not compare")
    return {
        **intervals.compare(first.losses, second.losses),
        "bpc": [fmean(first.seeds), fmean(second.seeds)],
        "seeds": [first.seeds, second.seeds],
        "params": _changes(first.config, second.config),
        "caveats": list(caveats({a: first.config, b: second.config})),
    }


def describe(result: Json, a: str, b: str) -> str:
    lines = [f"{key}: {old} -> {new}" for key, (old, new) in result["params"].items()]
    lines = [*(lines or ["The params are the same."]), ""]
    for name, mean, seeds in zip((a, b), result["bpc"], result["seeds"], strict=True):
        each = f" (seeds: {', '.join(f'{bpc:.4f}' for bpc in seeds)})" if seeds[1:] else ""
        lines.append(f"{name}: {mean:.4f} bits per character{each}")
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
