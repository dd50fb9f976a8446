"""From texts to a model folder, by the stages' own code but with no lab."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from lmlab.core.errors import LabError
from lmlab.core.files import read_json, write_json
from lmlab.core.folders import TEST, VALID
from lmlab.core.params import Json, Params, Runtime, lookup, merge, parse
from lmlab.core.saved import SavedModel
from lmlab.core.threads import spin_briefly, thread_limit
from lmlab.corpus.account import describe
from lmlab.corpus.gather import gather
from lmlab.corpus.settings import Pinned
from lmlab.corpus.split import SplitConfig, write_splits
from lmlab.lab import catalogue, overrides
from lmlab.lab.destination import keep, refuse_unusable, workspace
from lmlab.lab.scaffold.create import shipped_params
from lmlab.lab.scaffold.texts import find_texts
from lmlab.lab.trained import HeldOut, Trained
from lmlab.models.model import File, Model
from lmlab.ngram import smoothing
from lmlab.scoring.tables import Score
from lmlab.tokenizers.registry import AnyTokenizer
from lmlab.tokenizers.tokens import PASSAGES, Dataset
lazy from lmlab.lab.runs.cache import run_key
lazy from lmlab.training.callbacks.observers import Checkpoint, ProgressBar
lazy from lmlab.training.entries import Entry, fine_tuning, read_entry, require_network
lazy from lmlab.training.run import Result, Run
lazy from lmlab.training.search import attempt, train_entry
lazy from lmlab.training.settings import NetworkConfig
lazy from lmlab.training.timing import steps_in_time, with_steps
lazy from lmlab.training.train import train as train_run

Minutes = Annotated[float, Field(gt=0, le=7 * 24 * 60)]
MINUTES_FOR_BEST = 0.5  # `fast` has no dropout, so it gains nothing from this much time


class TimeLimit(NamedTuple):
    minutes: float
    deadline: float  # on the monotonic clock


def default_recipe(minutes: float | None) -> str:
    return "best" if minutes and minutes >= MINUTES_FOR_BEST else "fast"


def _write_splits(paths: list[Path], corpus: Json, split: SplitConfig, folder: Path) -> None:
    """What the corpus and split stages do."""
    config, sources = find_texts(paths, corpus)
    if config.url or any(isinstance(each, Pinned) for each in config.given.values()):
        raise LabError("a text from a URL needs a lab; see `lmlab init`")
    (raw := folder / "raw").mkdir()
    write_json(raw / "summary.json", summary := gather(sources, config, raw))
    print(*describe(sources, summary, raw), sep="\n", file=sys.stderr)
    write_splits(raw, split, folder)


def _dataset(params: Params, tokenizer: str, splits: Path) -> Dataset:
    return Dataset.build(splits, params.get(f"tokenizers.{tokenizer}", AnyTokenizer))


def _say_what_is_left_out(data: Dataset, limit: int | None, key: str) -> None:
    if limit and (count := len(data.train)) > limit:
        print(
            f"Only the last {limit:,} of the {count:,} training tokens are used. "
            f"For all, which takes more memory, give -S {key}={count}.",
            file=sys.stderr,
        )


def _say_what_is_drawn(data: Dataset, config: NetworkConfig) -> None:
    count = min(len(data.train), config.train.max_tokens or len(data.train))
    if (counts := config.net.counts) and count > counts.max_tokens:
        print(
            f"Of {count:,} training tokens, {counts.max_tokens:,} are used, in {PASSAGES} passages "
            "that are spread evenly over them; see net.counts.max_tokens.",
            file=sys.stderr,
        )


def _held_out(splits: Path, data: Dataset) -> dict[str, HeldOut]:
    paths = [splits / VALID.name, splits / TEST.name]
    return {path.stem: HeldOut.read(path, data.seen) for path in paths if path.exists()}


def _finish(
    folder: Path, saved: SavedModel, runtime: Runtime, texts: dict[str, HeldOut]
) -> Trained:
    model = Trained(saved, runtime, folder.resolve().name)
    tokens = lookup(model.config, "params.train.evaluated_tokens")
    texts = {name: text.within(model, tokens) for name, text in texts.items()}
    model.valid = texts["valid"].score(model)
    model.test = texts["test"].score(model) if "test" in texts else None
    model.overlap = {name: text.overlap for name, text in texts.items()}
    model.folder, model.record = folder, {}
    return model


def _fine_tuning(
    params: Params, source: File, recipe: str | None, own: Json, splits: Path
) -> tuple[Entry, Dataset, SavedModel]:
    """A recipe gives the training alone, since the network is the parent's."""
    parent, folder = catalogue.read_model(source)
    require_network(parent, str(source))
    if not parent.seen:
        unknown = "records nothing of its training text, which the held-out text may overlap"
        print(f"{source} {unknown}.", file=sys.stderr)
    if recipe and recipe not in (known := params.names("recipes")):
        raise LabError(f"to fine-tune, recipe must be one of {', '.join(known)} (got {recipe})")
    train = params.recipe(recipe).get("train", {}) if recipe else {}
    if parent.config["origin"] == "pretrained":
        train = {"threads": min(thread_limit(), catalogue.PRETRAINED_THREADS)} | train
    name = str(source) if str(source).startswith("hf:") else folder.resolve().name
    train = merge(train, parse(Json, own.get("train", {}), "train")) | {"init_from": name}
    return *fine_tuning(parent, own | {"train": train}, "fine_tuned", splits), parent


def _train_network(
    entry: Entry, run: Run, texts: dict[str, HeldOut], out: Path, time_limit: TimeLimit | None
) -> Trained:
    config, name = run.config.train, out.resolve().name
    if config.processes * config.machines > 1:
        raise LabError("train.processes and train.machines need a lab; see `lmlab init`")
    runtime = run.runtime.model_copy(update={"threads": run.threads})  # for the scoring too

    def timed_score(saved: SavedModel) -> tuple[Score | None, float]:
        began, model = time.monotonic(), Model(saved, runtime, "")
        score = texts["valid"].within(model, config.evaluated_tokens).score(model)
        return score, time.monotonic() - began

    def afterwards(saved: SavedModel) -> float:
        return len(texts) * (seconds or timed_score(saved)[1])

    def resumed(each: Run) -> Result:
        label, several = f"{name}, {each.label}", entry.seeds > 1 or bool(entry.grid)
        checkpoint = Checkpoint(work / f"{run_key(each)}.checkpoint", label, keeps_end=several)
        # An idea may have state that no checkpoint holds.
        return train_run(each, [*([] if each.idea else [checkpoint]), ProgressBar(label)])

    command = run_key(run), entry.seeds, entry.grid, time_limit and time_limit.minutes
    with workspace(out, sha256(repr(command).encode()).hexdigest()) as work:
        before, seconds = timed_score(run.parent) if run.parent else (None, 0.0)
        if time_limit:
            if not (steps := work / "steps.json").exists():  # a resumed run keeps its steps
                write_json(steps, steps_in_time(entry, run, time_limit.deadline, afterwards))
            entry = with_steps(entry, run, read_json(steps))
        alone = replace(entry, baseline=None)  # it is compared with nothing
        results = train_entry(alone, run, partial(map, partial(attempt, action=resumed)))
        folder = keep([result.model for result in results], work)
    model = _finish(folder, results[0].model, runtime, texts)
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
    `corpus`, `split`, `runtime` and `tokenizers`. The same call resumes an interrupted one.
    """
    began = time.monotonic()
    spin_briefly()
    refuse_unusable(out := Path(out))
    minutes = parse(Minutes | None, minutes, "minutes")
    time_limit = TimeLimit(minutes, began + 60 * minutes) if minutes else None
    paths = [Path(text)] if isinstance(text, str | Path) else [Path(each) for each in text]
    corpus = parse(Json, changes.pop("corpus", {}), "corpus")
    settings, own = overrides.changed_params(Path(params or shipped_params()), changes)
    init_from = init_from or lookup(own, "train.init_from")
    if minutes and (lookup(own, "train.steps") or lookup(own, "train.passes")):
        raise LabError("minutes excludes train.steps and train.passes")
    name = recipe or default_recipe(minutes)
    block = "fine_tuned" if init_from else overrides.enter(settings, name, own)
    if block == "ngrams" and minutes:
        raise LabError(f"{name} is counted, not trained in steps, so it takes no minutes")

    runtime, split = settings.get("runtime", Runtime), settings.get("split", SplitConfig)
    if lookup(changes, "split.max_overlap") is None:  # the losses leave out what training has too
        split = split.model_copy(update={"max_overlap": 1.0})
    # The copies of the text are gone before the training starts; the tokens' files have no name.
    with TemporaryDirectory() as folder:
        _write_splits(paths, corpus, split, splits := Path(folder))
        if block == "ngrams":
            config = settings.get(f"ngrams.{name}", smoothing.NgramConfig)
            data = _dataset(settings, config.tokenizer, splits)
        elif init_from:
            entry, data, parent = _fine_tuning(settings, init_from, recipe, own, splits)
        else:
            entry, parent = read_entry(settings, name), None
            data = _dataset(settings, entry.candidates[0].tokenizer, splits)
        texts = _held_out(splits, data)
    if block == "ngrams":
        _say_what_is_left_out(data, config.max_tokens, "max_tokens")
        counted = smoothing.fit(data, config)
        with workspace(out, "counts") as work:
            return _finish(keep([counted], work), counted, runtime, texts)
    if entry.idea and entry.idea.functions.keys() == {"train"}:
        raise LabError(f"{entry.idea.path} needs a model() too, or its model cannot be loaded")
    _say_what_is_left_out(data, entry.candidates[0].train.max_tokens, "train.max_tokens")
    _say_what_is_drawn(data, entry.candidates[0])
    run = Run(entry.candidates[0], data, runtime, parent, thread_limit(), entry.idea)
    return _train_network(entry, run, texts, out, time_limit)
