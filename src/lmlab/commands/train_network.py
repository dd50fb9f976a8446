"""The part of `lmlab train` that needs torch."""

import time
from dataclasses import replace

import psutil

from lmlab.commands import catalogue
from lmlab.commands.budget import for_time
from lmlab.commands.model import File, Model
from lmlab.commands.trained import Job, Trained
from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import merge, parse
from lmlab.core.stored import Stored
from lmlab.scoring.tables import Score
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.entries import Entry, read_entry
from lmlab.training.fine_tuning import require_network, tuned_entry, tuning_data
from lmlab.training.runs import fit_seeds

MOST_THREADS = 8


def _run(job: Job, entry: Entry, data: Dataset, parent: Stored | None = None) -> Trained:
    train = entry.candidates[0].train
    if train.processes * train.machines > 1:
        raise LabError("train.processes and train.machines need a lab; see `lmlab init`")
    if train.threads:  # for the scoring too
        job = replace(job, runtime=job.runtime.model_copy(update={"threads": train.threads}))

    def timed_score(stored: Stored) -> tuple[Score, float]:
        began = time.monotonic()
        score = job.validate(Model(stored, job.runtime, ""), train.evaluated_tokens)
        return score, time.monotonic() - began

    before, seconds = timed_score(parent) if parent else (None, 0.0)

    def scoring_seconds(model: Stored) -> float:
        return seconds if parent else timed_score(model)[1]

    if job.deadline:
        entry = for_time(entry, data, job.runtime, parent, job.deadline, scoring_seconds)
    name = job.out.resolve().name
    seeds = list(fit_seeds(name, entry, data, job.runtime, parent=parent, resumable=False))
    trained = job.finish([fitted.model for fitted in seeds], seeds[0].record)
    trained.before = before
    return trained


def from_scratch(job: Job, name: str) -> Trained:
    entry = read_entry(job.params, name)
    return _run(job, entry, job.dataset(entry.candidates[0].tokenizer))


def fine_tune(job: Job, source: File, recipe: str | None, own: Json) -> Trained:
    """A recipe gives the training alone, since the network is the parent's."""
    parent, folder = catalogue.read_model(source)
    require_network(parent, str(source))
    if recipe and recipe not in (known := job.params.names("recipes")):
        raise LabError(f"to fine-tune, recipe must be one of {', '.join(known)} (got {recipe})")
    train = job.params.get(f"recipes.{recipe}.train", Json) if recipe else {}
    if "train" not in parent.config["params"]:  # a pretrained model is large enough to use them
        train = {"threads": min(psutil.cpu_count(logical=False) or 1, MOST_THREADS)} | train
    name = str(source) if str(source).startswith("hf:") else folder.resolve().name
    train = merge(train, parse(Json, own.get("train", {}), "train")) | {"init_from": name}
    entry = tuned_entry(parent.config["params"], own | {"train": train}, "fine_tuned")
    return _run(job, entry, tuning_data(parent, job.splits), parent)
