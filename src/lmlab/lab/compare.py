"""Comparing two models, or one model in two revisions."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lmlab.comparisons import intervals
from lmlab.comparisons.caveats import caveats, listed
from lmlab.comparisons.sides import (
    Reader,
    Side,
    judged_metrics,
    obstacle,
    seen_in_scores,
    seen_note,
)
from lmlab.core.errors import LabError
from lmlab.core.folders import MODELS, RECORD, SCORES
from lmlab.core.params import Json, flatten, lookup
from lmlab.core.saved import FAILURE, Metadata, migrated
from lmlab.core.seen import MIN_NEW, has_new, seen_by
from lmlab.corpus.documents import read_text
from lmlab.corpus.read import limited, rereadable
from lmlab.corpus.settings import ReadOptions
from lmlab.lab import catalogue
from lmlab.models.model import File, Model
from lmlab.scoring.metrics import Summary
from lmlab.scoring.texts import ScoredText
lazy from lmlab.lab.pipeline.engine import revision_reader

MAX_BYTES, MAX_SEEN = 50_000_000, 0.5

type Subject = str | Path | Model | Sequence[Model]  # several models are the seeds of one design


def _read_json(read: Reader, path: Path) -> Any:
    with suppress(FileNotFoundError, NotADirectoryError):
        return json.loads(read(path))
    return None


def _code(folder: Path, read: Reader = Path.read_bytes) -> Json:
    """The hash of each source file that made the model, if a stage did."""
    record = _read_json(read, folder / RECORD) or {}
    ideas = {name: md5 for name, md5 in record.get("inputs", {}).items() if name.endswith(".py")}
    return record.get("code", {}) | ideas


def _stored(spec: Subject) -> tuple[str, Summary, Reader]:
    if not isinstance(spec, str) or catalogue.is_outside(spec):
        raise LabError(f"{_name(spec)} has no scores in this lab; give a --text to score")
    name, _, revision = spec.partition("@")
    if not revision and name not in catalogue.known_models():
        if Path(spec).is_dir():
            raise LabError(f"{spec} is a folder, which has no scores; give a --text to score")
        raise catalogue.unknown(name)
    if not revision and (SCORES / name).exists():
        catalogue.refuse_stale(SCORES / name, name)
    read = revision_reader(revision) if revision else Path.read_bytes
    if failure := _read_json(read, SCORES / name / FAILURE):
        raise LabError(f"{spec} has no score; {failure['verdict']}: {failure['reason']}")
    if not (summary := _read_json(read, SCORES / name / "summary.json")):
        step = "`dvc fetch` for it, if it had them" if revision else f"`lmlab repro {name}`"
        raise LabError(f"there are no scores of {spec}; run {step}")
    migrated(summary, version=2, tokenizer={})  # an earlier release may have scored it
    return name, summary, read


def _from_pipeline(a: Subject, b: Subject) -> list[tuple[Side, Json]]:
    stored = [_stored(a), _stored(b)]
    if len({judged_metrics(summary).get("text_sha256") for _, summary, _ in stored}) > 1:
        raise LabError(f"{a} and {b} were scored on different texts, so they do not compare")
    try:
        seen = np.any([seen_in_scores(*each) for each in stored], axis=0)
        return [
            (Side.scored(name, summary, seen, read), _code(MODELS / name, read))
            for name, summary, read in stored
        ]
    except FileNotFoundError:
        raise LabError(f"the tables of {a} or {b} are missing; run `dvc fetch`") from None


def _seeds(subject: Subject) -> tuple[list[Model], Json]:
    if not isinstance(subject, str | Path):
        return [subject] if isinstance(subject, Model) else list(subject), {}
    seeds = catalogue.load_seeds(name := str(subject))
    return seeds, {} if catalogue.is_outside(name) else _code(catalogue.model_folder(name))


def _name(subject: Subject) -> str:
    return str(subject) if isinstance(subject, str | Path) else _seeds(subject)[0][0].name


def _reading(models: list[Model], file: Path, *how: Any) -> ReadOptions:
    """One for both sides: as `how` says, or else as both of their corpora were read."""
    first, second = (model.read_options(*how) for model in models)
    if first != second:
        texts = (chain.from_iterable(read_text(file, each)) for each in (first, second))
        if any(a != b for a, b in zip_longest(*texts)):
            flag = "--field" if first.separator == second.separator else "--separator"
            raise LabError(
                f"the two models read {file.name} differently, as their corpora had another "
                f"{flag}; give the one that suits this text"
            )
    return first


def _on_file(a: Subject, b: Subject, file: Path, *how: Any) -> list[tuple[Side, Json]]:
    subjects = [_seeds(each) for each in (a, b)]
    firsts = [seeds[0] for seeds, _ in subjects]
    with rereadable(file) as path:
        contents = map(str.encode, read_text(path, _reading(firsts, path, *how)))
        blocks = [block.decode() for block in limited(contents, MAX_BYTES, str(file))]
    if sum(map(len, blocks)) < MIN_NEW:
        raise LabError(f"an interval needs a text of {MIN_NEW} characters or more")
    seen = seen_by((model.saved.seen for seeds, _ in subjects for model in seeds), blocks)
    if seen.mean() > MAX_SEEN or not has_new(seen):
        raise LabError(
            f"{_name(a)} or {_name(b)} was trained on {seen.mean():.0%} of {file}, so a verdict "
            "would measure memory; give a text that is new to both"
        )
    sides = []
    for seeds, code in subjects:
        texts = [ScoredText(model.raw, blocks.copy, shows_progress=True) for model in seeds]
        sides.append((Side.on(seeds[0].config, texts, str(file), seen), code))
    return sides


def _changes(a: Metadata, b: Metadata) -> Json:
    """The params that differ, the tokenizer's and the corpus's included, where both record them."""
    both = bool(a.get("made_from") and b.get("made_from"))
    old, new = (
        flatten(each["params"] | (each["made_from"] if both else {}))
        | {"idea": lookup(each, "idea.path")}
        for each in (a, b)
    )
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def compare(
    a: Subject,
    b: Subject,
    text: File | None = None,
    encoding: str = "utf-8",
    field: str | list[str] | None = None,
    separator: str | None = None,
) -> Json:
    """`b` against `a`: each `NAME` or `NAME@REVISION`.

    Given a `text`, each is a name, a folder, a `Model`, or a list of one design's seeds.
    """
    how = encoding, field, separator
    (first, old), (second, new) = _on_file(a, b, Path(text), *how) if text else _from_pipeline(a, b)
    a, b = _name(a), _name(b)
    b += " (B)" if a == b else ""
    if why := obstacle({a: first, b: second}, a, b):
        raise LabError(why)
    files = sorted(name for name in old.keys() & new.keys() if old[name] != new[name])
    notes = [f"The sides were made by different code, in {listed(files)}."] if files else []
    return {
        **intervals.compare(first.losses, second.losses),
        "text": str(text) if text else first.text,
        "bpc" if first.unit == "character" else "bpw": [fmean(first.seeds), fmean(second.seeds)],
        "seeds": [first.seeds, second.seeds],
        "parameters": [side.config["size"]["parameters"] for side in (first, second)],
        "flops": [side.config["size"]["flops"] for side in (first, second)],
        "seen": first.seen,
        "params": _changes(first.config, second.config),
        "code": files,
        "caveats": [*seen_note(first), *notes, *caveats({a: first.config, b: second.config})],
    }
