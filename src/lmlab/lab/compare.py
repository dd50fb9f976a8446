"""Comparing two models, or one model in two revisions."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

from lmlab.comparisons import intervals
from lmlab.comparisons.sides import Side, obstacle
from lmlab.comparisons.verdicts import caveats
from lmlab.core.errors import LabError
from lmlab.core.folders import SCORES, seed_folders
from lmlab.core.params import Json, flatten
from lmlab.core.saved import Metadata, migrated
from lmlab.corpus.documents import read_text
from lmlab.corpus.read import limited, rereadable
from lmlab.corpus.settings import ReadOptions
from lmlab.lab import catalogue
from lmlab.lab.catalogue import load
from lmlab.models.model import File, Model
from lmlab.scoring.tables import join
lazy from lmlab.lab.pipeline.engine import revision_reader

MIN_CHARACTERS, MAX_BYTES = 200, 50_000_000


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
    read = revision_reader(revision) if revision else Path.read_bytes
    try:
        summary = json.loads(read(SCORES / name / "summary.json"))
        migrated(summary, version=2, tokenizer={})  # an earlier release may have scored it
        return Side.scored(name, summary, read)
    except FileNotFoundError:
        step = "`dvc fetch` for it, if it had them" if revision else f"`lmlab repro {name}`"
        raise LabError(f"there are no scores of {spec}; run {step}") from None


def _seeds(model: str) -> list[Model]:
    later = [] if catalogue.is_outside(model) else seed_folders(catalogue.model_folder(model))[1:]
    return [load(model), *map(load, later)]


def _on_text(seeds: list[Model], path: Path, options: ReadOptions) -> Side:
    texts = [seed.read(path, options) for seed in seeds]
    tables = [join(text.rows()) for text in texts]
    metrics = texts[0].score(tables[:1]).to_json()
    if vocabulary := texts[0].vocabulary:
        metrics["vocabulary_sha256"] = vocabulary
    return Side.of(seeds[0].config, tables, metrics, str(path))


def _on_file(a: str, b: str, file: Path, *how: Any) -> list[Side]:
    """Both read the file alike: as `how` says, or else as the corpus of `a` was read."""
    models = [_seeds(name) for name in (a, b)]
    options = models[0][0].read_options(*how)
    with rereadable(file) as path:
        blocks = limited(map(str.encode, read_text(path, options)), MAX_BYTES, str(file))
        if sum(len(block.decode()) for block in blocks) < MIN_CHARACTERS:
            raise LabError(f"an interval needs a text of {MIN_CHARACTERS} characters or more")
        return [_on_text(seeds, path, options) for seeds in models]


def _changes(a: Metadata, b: Metadata) -> Json:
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
        "text": str(text) if text else first.text,
        "bpc" if first.unit == "character" else "bpw": [fmean(first.seeds), fmean(second.seeds)],
        "seeds": [first.seeds, second.seeds],
        "params": _changes(first.config, second.config),
        "caveats": list(caveats({a: first.config, b: second.config})),
    }
