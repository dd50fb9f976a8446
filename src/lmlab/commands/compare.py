"""Comparing two models, or one model in two revisions."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import pyarrow.parquet as pq

from lmlab.analysis.comparison import (
    bits_by_character,
    flatten,
    paired_difference,
    seed_noise,
    verdict,
)
from lmlab.commands import catalogue
from lmlab.commands.model import File, load
from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.folders import RESULTS, SCORES
from lmlab.core.protocol import Floats
from lmlab.corpus.documents import read_text
from lmlab.corpus.settings import Reading
from lmlab.scoring.tables import join

FEWEST_CHARACTERS, MOST_BYTES = 200, 50_000_000


@dataclass(frozen=True)
class Side:
    params: Json
    bits: Floats  # of each character
    text_sha256: str = ""
    seeds: Json | None = None


def _reader(revision: str) -> Callable[[Path], bytes]:
    if not revision:
        return Path.read_bytes
    from dvc.api import DVCFileSystem  # slow to import
    from dvc.exceptions import DvcException

    def read(path: Path) -> bytes:
        try:
            return DVCFileSystem(".", rev=revision).read_bytes(f"/{path.as_posix()}")
        except DvcException as error:
            raise LabError(f"cannot read {revision}: {error}") from None

    return read


def _from_pipeline(spec: str) -> Side:
    name, _, revision = spec.partition("@")
    if not revision and name not in catalogue.known_models():
        if Path(spec).is_dir():
            raise LabError(f"{spec} is a folder, which has no scores; give a --text to score")
        raise catalogue.unknown(name)
    read = _reader(revision)
    try:
        summary = json.loads(read(SCORES / name / "summary.json"))
        table = pq.ParquetFile(BytesIO(read(SCORES / name / "tokens.parquet"))).read()
    except FileNotFoundError:
        step = "`dvc fetch` for it, if it had them" if revision else f"`dvc repro score@{name}`"
        raise LabError(f"there are no scores of {spec}; run {step}") from None
    try:
        results = json.loads(read(RESULTS))
    except FileNotFoundError:
        results = {"models": {}, "seeds": {}}
    # The report may be older than the score, and its seeds then belong to other params.
    current = results["models"].get(name, {}).get("params") == summary["params"]
    seeds = next((s for s in results["seeds"].values() if current and name in s["names"]), None)
    bits = bits_by_character(table, summary["characters"])
    return Side(summary["params"], bits, summary["text_sha256"], seeds)


def _on_text(model: str, text: str) -> Side:
    loaded = load(model)
    return Side(loaded.config["params"], bits_by_character(join(loaded.rows([text])), len(text)))


def compare(a: str, b: str, text: File | None = None, encoding: str = "utf-8") -> Json:
    """`b` against `a`: each `NAME` or `NAME@REVISION`, or, given a `text`, a name or a folder."""
    if text and Path(text).stat().st_size > MOST_BYTES:
        raise LabError(f"{text} is past the limit of {MOST_BYTES:,} bytes for a comparison")
    if text:
        content = "".join(read_text(Path(text), Reading(encoding=encoding)))
        first, second = _on_text(a, content), _on_text(b, content)
    else:
        first, second = _from_pipeline(a), _from_pipeline(b)
    if first.text_sha256 != second.text_sha256:
        raise LabError(f"{a} and {b} were scored on different texts, so they do not compare")
    if len(first.bits) < FEWEST_CHARACTERS:
        raise LabError(f"an interval needs a text of {FEWEST_CHARACTERS} characters or more")

    old, new = flatten(first.params), flatten(second.params)
    paired = paired_difference(first.bits, second.bits)
    seeds = {name: side.seeds for name, side in ((a, first), (b, second)) if side.seeds}
    groups = {repr(group): group for group in seeds.values()}  # both may be of one group
    return paired | {
        "bpc": [float(first.bits.mean()), float(second.bits.mean())],
        "params": {k: [old.get(k), new.get(k)] for k in old | new if old.get(k) != new.get(k)},
        "seeds": seeds,
        "verdict": verdict(paired, seed_noise(list(groups.values()), "bpc")),
    }


def describe(result: Json, a: str, b: str) -> str:
    lines = [f"{key}: {old} -> {new}" for key, (old, new) in result["params"].items()]
    lines = [*(lines or ["The params are the same."]), ""]
    lines += [
        f"{name}: {bpc:.4f} bits per character"
        for name, bpc in zip((a, b), result["bpc"], strict=True)
    ]
    lines.append(
        "difference: {difference:+.4f} (95% interval {low:+.4f} to {high:+.4f})".format(**result)
    )
    for name, seeds in result["seeds"].items():
        spread = "{mean:.4f} ± {sd:.4f}".format(**seeds["bpc"])
        lines.append(f"{name} over {len(seeds['names'])} seeds: {spread}")
    if not result["beyond_text_noise"]:
        lines.append("The difference is within the text's noise.")
    elif result["verdict"] == "within noise":
        lines.append("The difference is beyond the text's noise, but within that of the seeds.")
    else:
        lines.append(f"{b} is {result['verdict']} than {a}, beyond the text's noise.")
    return "\n".join(lines)
