"""Comparing two models, or one model in two revisions."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from lmlab.comparisons import intervals
from lmlab.comparisons.caveats import caveats, listed
from lmlab.comparisons.sides import Reader, Side, obstacle
from lmlab.core.errors import LabError
from lmlab.core.folders import MODELS, RECORD, SCORES
from lmlab.core.params import Json, flatten, lookup
from lmlab.core.saved import FAILURE, Metadata, migrated
from lmlab.corpus.documents import read_text
from lmlab.corpus.read import limited, rereadable
from lmlab.lab import catalogue
from lmlab.models.model import File, Model
lazy from lmlab.lab.pipeline.engine import revision_reader

MIN_CHARACTERS, MAX_BYTES = 200, 50_000_000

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


def _from_pipeline(spec: Subject) -> tuple[Side, Json]:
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
    try:
        summary = json.loads(read(SCORES / name / "summary.json"))
        migrated(summary, version=2, tokenizer={})  # an earlier release may have scored it
        return Side.scored(name, summary, read), _code(MODELS / name, read)
    except FileNotFoundError:
        step = "`dvc fetch` for it, if it had them" if revision else f"`lmlab repro {name}`"
        raise LabError(f"there are no scores of {spec}; run {step}") from None


def _seeds(subject: Subject) -> tuple[list[Model], Json]:
    if not isinstance(subject, str | Path):
        return [subject] if isinstance(subject, Model) else list(subject), {}
    seeds = catalogue.load_seeds(name := str(subject))
    return seeds, {} if catalogue.is_outside(name) else _code(catalogue.model_folder(name))


def _name(subject: Subject) -> str:
    return str(subject) if isinstance(subject, str | Path) else _seeds(subject)[0][0].name


def _on_file(a: Subject, b: Subject, file: Path, *how: Any) -> list[tuple[Side, Json]]:
    """Both read the file alike: as `how` says, or else as the corpus of `a` was read."""
    subjects = [_seeds(each) for each in (a, b)]
    options = subjects[0][0][0].read_options(*how)
    with rereadable(file) as path:
        blocks = limited(map(str.encode, read_text(path, options)), MAX_BYTES, str(file))
        if sum(len(block.decode()) for block in blocks) < MIN_CHARACTERS:
            raise LabError(f"an interval needs a text of {MIN_CHARACTERS} characters or more")
        return [
            (Side.on(seeds[0].config, [s.read(path, options) for s in seeds], str(path)), code)
            for seeds, code in subjects
        ]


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
    field: str | None = None,
    separator: str | None = None,
) -> Json:
    """`b` against `a`: each `NAME` or `NAME@REVISION`.

    Given a `text`, each is a name, a folder, a `Model`, or a list of one design's seeds.
    """
    found = _on_file(a, b, Path(text), encoding, field, separator) if text else None
    (first, old), (second, new) = found or map(_from_pipeline, (a, b))
    a, b = _name(a), _name(b)
    b += " (B)" if a == b else ""
    if first.text_sha256 != second.text_sha256:
        raise LabError(f"{a} and {b} were scored on different texts, so they do not compare")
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
        "params": _changes(first.config, second.config),
        "code": files,
        "caveats": [*notes, *caveats({a: first.config, b: second.config})],
    }
