"""From texts to a model folder, by the stages' own code but with no lab."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated, Any

from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.files import refuse_existing, stored_blocks, write_json
from lmlab.core.folders import VALID
from lmlab.core.params import Json, Params, Runtime, lookup, merge, parse
from lmlab.core.saved import SavedModel, TrainingLog, write_seeds
from lmlab.core.threads import spin_briefly, thread_limit
from lmlab.corpus.gather import gather
from lmlab.corpus.settings import Pinned
from lmlab.corpus.split import SplitConfig, write_splits
from lmlab.lab import catalogue, overrides
from lmlab.lab.scaffold.create import shipped_params
from lmlab.lab.scaffold.texts import find_texts
from lmlab.models.model import File, Model
from lmlab.ngram import smoothing
from lmlab.scoring.tables import Score
from lmlab.tokenizers.registry import AnyTokenizer
from lmlab.tokenizers.tokens import Dataset
lazy from lmlab.training.callbacks.observers import ProgressBar
lazy from lmlab.training.entries import Entry, fine_tuning, read_entry, require_network
lazy from lmlab.training.run import Result, Run
lazy from lmlab.training.search import attempt, train_entry
lazy from lmlab.training.timing import for_time
lazy from lmlab.training.train import train as train_run

Minutes = Annotated[float, Field(gt=0, le=7 * 24 * 60)]
MINUTES_FOR_BEST = 0.5  # `fast` has no dropout, so it gains nothing from this much time
MAX_VALIDATED = 300_000  # characters
MAX_THREADS = 8  # for a pretrained model, which is large enough to use them


class Trained(Model):
    """A model, with what its training found."""

    folder: Path
    valid: Score  # on the validation text, which nothing was fitted or chosen on
    before: Score | None = None  # its parent's, on the same text
    record: TrainingLog | Json  # empty for a count model

    def describe(self) -> str:
        lines = []
        if log := self.record:
            lines.append(f"Trained for {log['steps']:,} steps.")
        if log.get("start"):
            losses = (each["held_out_bits"] for each in (log["start"], log["kept"]))
            lines.append(
                f"Kept step {log['kept_step']:,}, the best on a slice of the training text: "
                "from {:.3f} to {:.3f} bits a token.".format(*losses)
            )
        where = f"on {self.valid.characters:,} held-out characters"
        if self.before:
            lines.append(f"Before: {self.before.describe()} {where}.")
        lines.append(f"{'After' if self.before else 'Loss'}: {self.valid.describe()} {where}.")
        return "\n".join(lines)


def default_recipe(minutes: float | None) -> str:
    return "best" if minutes and minutes >= MINUTES_FOR_BEST else "fast"


def _refuse_unusable(out: Path) -> None:
    """Now, and not once the training is done."""
    refuse_existing(out)
    nearest = next(folder for folder in out.parents if folder.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise LabError(f"cannot write {out}: {error.strerror}") from None


def _write_splits(paths: list[Path], corpus: Json, split: SplitConfig, folder: Path) -> None:
    """What the corpus and split stages do."""
    config, sources = find_texts(paths, corpus)
    if config.url or any(isinstance(each, Pinned) for each in config.given.values()):
        raise LabError("a text from a URL needs a lab; see `lmlab init`")
    for remark in sources.remarks:
        print(remark, file=sys.stderr)
    (raw := folder / "raw").mkdir()
    write_json(raw / "summary.json", gather(sources, config, raw))
    write_splits(raw, split, folder)


def _dataset(params: Params, tokenizer: str, splits: Path) -> Dataset:
    return Dataset.build(splits, params.get(f"tokenizers.{tokenizer}", AnyTokenizer))


def _validate(model: Model, splits: Path, evaluated_tokens: int) -> Score:
    """The score on the start of the validation text, the same for all but pretrained models.

    Those are slow, so they read about as much as one of their evaluations does.
    """
    text = "".join(stored_blocks(splits / VALID.name))[:MAX_VALIDATED]
    if "outside_data" in model.config:
        share = evaluated_tokens / len(model.encode(text))
        text = text[: max(round(share * len(text)), 1)]
    return model.score_text(text)


def _finish(seeds: list[SavedModel], runtime: Runtime, splits: Path, out: Path) -> Trained:
    refuse_existing(out)  # again, as the training may have taken hours
    write_seeds(seeds, out.resolve())
    model = Trained(seeds[0], runtime, out.resolve().name)
    model.valid = _validate(model, splits, lookup(model.config, "params.train.evaluated_tokens"))
    model.folder, model.record = out, {}
    return model


def _fine_tuning(
    params: Params, source: File, recipe: str | None, own: Json, splits: Path
) -> tuple[Entry, Dataset, SavedModel]:
    """A recipe gives the training alone, since the network is the parent's."""
    parent, folder = catalogue.read_model(source)
    require_network(parent, str(source))
    if recipe and recipe not in (known := params.names("recipes")):
        raise LabError(f"to fine-tune, recipe must be one of {', '.join(known)} (got {recipe})")
    train = params.recipe(recipe).get("train", {}) if recipe else {}
    if parent.config["origin"] == "pretrained":
        train = {"threads": min(thread_limit(), MAX_THREADS)} | train
    name = str(source) if str(source).startswith("hf:") else folder.resolve().name
    train = merge(train, parse(Json, own.get("train", {}), "train")) | {"init_from": name}
    return *fine_tuning(parent, own | {"train": train}, "fine_tuned", splits), parent


def _train_network(
    entry: Entry, run: Run, splits: Path, out: Path, deadline: float | None
) -> Trained:
    config = run.config.train
    if config.processes * config.machines > 1:
        raise LabError("train.processes and train.machines need a lab; see `lmlab init`")
    runtime = run.runtime.model_copy(update={"threads": run.threads})  # for the scoring too

    def timed_score(saved: SavedModel) -> tuple[Score, float]:
        began = time.monotonic()
        score = _validate(Model(saved, runtime, ""), splits, config.evaluated_tokens)
        return score, time.monotonic() - began

    before, seconds = timed_score(run.parent) if run.parent else (None, 0.0)
    if deadline:
        entry = for_time(entry, run, deadline, lambda saved: seconds or timed_score(saved)[1])
    name = out.resolve().name

    def shown(each: Run) -> Result:
        return train_run(each, [ProgressBar(f"{name}, {each.label}")])

    alone = replace(entry, baseline=None)  # it is compared with nothing
    results = train_entry(alone, run, partial(map, partial(attempt, action=shown)))
    model = _finish([result.model for result in results], runtime, splits, out)
    model.before, model.record = before, results[0].log
    return model


def train(
    text: File | Sequence[File],
    out: File,
    recipe: str | None = None,
    *,
    init_from: File | None = None,
    minutes: float | None = None,
    params: File | None = None,
    **changes: Any,
) -> Trained:
    """Train a model on these files or folders, and write it into `out`, a new or empty folder.

    `recipe` names a recipe, a network or a count model in `params`, by default lmlab's own.
    `changes` are laid over its entry, as in `train={"steps": 100}`, or else over the blocks
    `corpus`, `split`, `runtime` and `tokenizers`.
    """
    began = time.monotonic()
    spin_briefly()
    _refuse_unusable(Path(out).resolve())
    deadline = None if minutes is None else began + 60 * parse(Minutes, minutes, "minutes")
    paths = [Path(text)] if isinstance(text, str | Path) else [Path(each) for each in text]
    corpus = parse(Json, changes.pop("corpus", {}), "corpus")
    settings, own = overrides.changed_params(Path(params or shipped_params()), changes)
    init_from = init_from or lookup(own, "train.init_from")
    if deadline and (lookup(own, "train.steps") or lookup(own, "train.passes")):
        raise LabError("minutes excludes train.steps and train.passes")
    name = recipe or default_recipe(minutes)
    block = "fine_tuned" if init_from else overrides.enter(settings, name, own)
    if block == "ngrams" and deadline:
        raise LabError(f"{name} is counted, not trained in steps, so it takes no minutes")

    runtime = settings.get("runtime", Runtime)
    with TemporaryDirectory() as folder:
        _write_splits(paths, corpus, settings.get("split", SplitConfig), splits := Path(folder))
        if block == "ngrams":
            config = settings.get(f"ngrams.{name}", smoothing.NgramConfig)
            counted = smoothing.fit(_dataset(settings, config.tokenizer, splits), config)
            return _finish([counted], runtime, splits, Path(out))
        if init_from:
            entry, data, parent = _fine_tuning(settings, init_from, recipe, own, splits)
        else:
            entry, parent = read_entry(settings, name), None
            data = _dataset(settings, entry.candidates[0].tokenizer, splits)
        if entry.idea and entry.idea.functions.keys() == {"train"}:
            raise LabError(f"{entry.idea.path} needs a model() too, or its model cannot be loaded")
        run = Run(entry.candidates[0], data, runtime, parent, thread_limit(), entry.idea)
        return _train_network(entry, run, splits, Path(out), deadline)
