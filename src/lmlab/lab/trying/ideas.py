"""From files of plain PyTorch to verdicts."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt
from tqdm import tqdm

from lmlab.comparisons.settings import Margin, MaxSeeds, Scales
from lmlab.comparisons.verdicts import Row, failed_row
from lmlab.core.errors import Failure, LabError
from lmlab.core.ideas import Idea, require_python_file
from lmlab.core.params import Config, Json, Params, parse
from lmlab.experiments.experiment import Experiment, Trainable
from lmlab.experiments.jobs import verdict_text
from lmlab.lab.runs.runner import Runner
from lmlab.lab.trying import ledger
from lmlab.lab.trying.sides import Setup
from lmlab.models.model import File
lazy from lmlab.report import figures
lazy from lmlab.report.plotting import Canvas

FIGURES, FORMATS = Path("build/ideas"), ("png", "pdf")
CONFIRMING_SEED = 1 << 20  # the first, counted from the entry's own
MAX_IDEAS = 10_000


class Options(Config):
    recipe: str | None = None
    against: str | None = None
    margin: Margin = 0.02
    max_seeds: MaxSeeds = 20
    scale: Scales = []
    confirm: bool = False
    timeout: PositiveFloat = 60.0
    jobs: PositiveInt | None = None
    cluster: str | None = None


def _files(ideas: File | Sequence[File]) -> list[Path]:
    """Each once, and less those that `ideas/*.py` names though they are only others' neighbours."""
    paths = [Path(ideas)] if isinstance(ideas, str | Path) else [*dict.fromkeys(map(Path, ideas))]
    if len(paths) > MAX_IDEAS:
        raise LabError(f"{len(paths):,} ideas are past the limit of {MAX_IDEAS:,}")
    ideas_read: dict[Path, Idea] = {}
    for path in paths:
        require_python_file(path)
        with suppress(LabError):
            ideas_read[path] = Idea.read(path)
    neighbours = {*(s.path.resolve() for s in i.sources.values()) for i in ideas_read.values()}
    paths = [path for path in paths if path in ideas_read or path.resolve() not in neighbours]
    if twice := [name for name, n in Counter(path.stem for path in paths).items() if n > 1]:
        raise LabError(f"two ideas are named {twice[0]}; rename one of the files")
    return paths


def try_ideas(
    ideas: File | Sequence[File], show: Callable[[Json], None] | None = None, **options: Any
) -> list[Json]:
    """Hold each idea against a baseline, in the lab in this folder. See `Options`.

    Further keywords change the entry of both sides, as in `train={"steps": 100}`, or are the
    idea's `settings`. `show` is called with each result as soon as it and those before are known.
    """
    changes = {key: options.pop(key) for key in list(options) if key not in Options.model_fields}
    how = parse(Options, options | {"scale": list(options.get("scale", []))}, "")
    paths, params = _files(ideas), Params()
    if not Path("stages/entries.py").exists():
        raise LabError("this is no lab, or one from before `lmlab try`; see `lmlab upgrade`")
    setup = Setup.of(params, how.recipe, how.against, changes)
    if how.scale and not setup.baseline:
        raise LabError(f"--scale needs a baseline that is trained here, and {setup.name} is not")
    setup.prepare(how.jobs)
    whole = setup.with_seen(verdict_text())
    text = whole.half(second=how.confirm)
    baseline, first_seed = setup.baseline_on(text), CONFIRMING_SEED if how.confirm else 0

    sides = {path: _side(setup, path) for path in paths}  # now, as files may be edited overnight

    def attempt(path: Path) -> Json:
        side, own = sides[path], runner.counting_apart()
        if isinstance(side, Failure):
            row, idea = failed_row(side), None
        else:
            experiment = Experiment(own, text, how.margin, how.max_seeds, how.scale, first_seed)
            name = f"{path.stem} (the idea)" if path.stem == setup.name else path.stem
            row, idea = experiment.run([setup.name, name], baseline, side), side.entry.idea
        return _named(path.stem, row, how) | {
            "runs": len(own.trained),
            "against": setup.name,
            "margin": how.margin,
            "half": "second" if how.confirm else "first",
            "entry": setup.entry_for(path),
            "sha256": idea and idea.digest,
            "text_sha256": whole.digest,
        }

    with Runner(how.jobs, how.cluster, how.timeout) as runner:
        return [_finish(result, show) for result in runner.map(attempt, paths)]


def _side(setup: Setup, path: Path) -> Trainable | Failure:
    try:
        return setup.side(path)
    except LabError as error:
        return Failure(str(error))


def _named(name: str, row: Row, how: Options) -> Json:
    """With the same keys, whether or not it has a score."""
    worth = dict.fromkeys(["multiplier", "multiplier_low", "multiplier_high"])
    result = {"name": name, **row} | ({} if "budgets" in row or not how.scale else worth)
    if how.scale:
        result["budgets"] = [{"name": name, **each} for each in row.get("budgets", [])]
    return result


def _finish(result: Any, show: Callable[[Json], None] | None) -> Json:
    result |= ledger.history(result)
    ledger.add(result)
    if "losses" in result:
        name, unit = result["name"], f"bits per {result['unit']}"
        against = result["against"] + (" (baseline)" if result["against"] == name else "")
        figures.idea(Canvas(FIGURES, FORMATS), name, against, result, result["margin"], unit)
        result["figure"] = (FIGURES / f"{name}.png").as_posix()
    if show:
        with tqdm.external_write_mode():
            show(result)
    return result
