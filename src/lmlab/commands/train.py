"""From texts to a model folder, by the stages' own code but with no lab."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated, Any

from pydantic import Field

from lmlab.commands import recipes
from lmlab.commands.model import File
from lmlab.commands.trained import Job, Trained
from lmlab.core.errors import LabError
from lmlab.core.files import Json, refuse_existing, write_json
from lmlab.core.params import Runtime, lookup, parse
from lmlab.corpus.gather import gather
from lmlab.corpus.settings import Pinned
from lmlab.corpus.split import SplitConfig, write_splits
from lmlab.ngram import smoothing
from lmlab.process.threads import spin_briefly
from lmlab.scaffold.create import shipped_params
from lmlab.scaffold.texts import find_texts

Minutes = Annotated[float, Field(gt=0, le=7 * 24 * 60)]
MINUTES_FOR_BEST = 0.5  # `fast` has no dropout, so it gains nothing from this much time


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


def _count(job: Job, name: str) -> Trained:
    config = job.params.get(f"ngrams.{name}", smoothing.NgramConfig)
    stored = smoothing.fit(job.dataset(config.tokenizer), config)
    return job.finish([stored])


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
    settings, own = recipes.changed_params(Path(params or shipped_params()), changes)
    init_from = init_from or lookup(own, "train.init_from")
    if deadline and (lookup(own, "train.steps") or lookup(own, "train.passes")):
        raise LabError("minutes excludes train.steps and train.passes")
    name = recipe or default_recipe(minutes)
    block = "fine_tuned" if init_from else recipes.enter(settings, name, own)
    if block == "ngrams" and deadline:
        raise LabError(f"{name} is counted, not trained in steps, so it takes no minutes")

    with TemporaryDirectory() as folder:
        job = Job(settings, settings.get("runtime", Runtime), Path(folder), Path(out), deadline)
        _write_splits(paths, corpus, settings.get("split", SplitConfig), job.splits)
        if block == "ngrams":
            return _count(job, name)
        from lmlab.commands import train_network  # it imports torch

        if init_from:
            return train_network.fine_tune(job, init_from, recipe, own)
        return train_network.from_scratch(job, name)
