"""What an idea is tried on, and against: entries as params.yaml would have them."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

from lmlab.comparisons.sides import Side
from lmlab.core.errors import LabError
from lmlab.core.params import Json, Params, flatten, merge, nested
from lmlab.core.seen import Seen, seen_by
from lmlab.experiments.experiment import Trainable
from lmlab.experiments.jobs import Text, side_on
from lmlab.lab import catalogue
from lmlab.lab.overrides import USUAL_TOKENIZER
from lmlab.lab.pipeline.scheduler import run_stages
from lmlab.lab.pipeline.status import is_current
from lmlab.lab.scaffold.create import shipped_params
from lmlab.lab.trying import ledger
from lmlab.training.entries import Entry, entry_in

RECIPE = "study"
OF_THE_IDEA = ("idea", "settings.", "search.settings.")  # how its keys in an entry begin


def _parted(entry: Json) -> tuple[Json, Json]:
    """What both sides share, and what belongs to the idea."""
    flat = flatten(entry)
    own = {path: value for path, value in flat.items() if path.startswith(OF_THE_IDEA)}
    shared = {key: value for key, value in entry.items() if key not in ("idea", "settings")}
    if isinstance(search := shared.get("search"), dict):
        shared["search"] = {key: value for key, value in search.items() if key != "settings"}
    return shared, nested(own)


def _of_recipe(params: Params, recipe: str) -> Json:
    if recipe == RECIPE and recipe not in params.names("recipes"):
        shipped = Params(shipped_params()).recipe(RECIPE)
        params.tree = merge(params.tree, {"recipes": {RECIPE: shipped}})
    if recipe not in (known := params.names("recipes")):
        raise LabError(f"--recipe must be one of {', '.join(known)} (got {recipe})")
    if not (tokenizers := params.names("tokenizers")):
        raise LabError(f"{params.path} has no tokenizers")
    wanted = params.recipe(recipe).get("tokenizer"), USUAL_TOKENIZER, tokenizers[0]
    return {"recipe": recipe, "tokenizer": next(name for name in wanted if name in tokenizers)}


def _entry_named(params: Params, against: str, base: Json) -> Json | None:
    """Of a network, an idea's file, or an idea that was tried before. Other models have none."""
    if against in params.names("networks"):
        return params.get(f"networks.{against}", Json)
    if against.endswith(".py"):
        return base | {"idea": against}
    if against in params.models():
        return None
    if (
        (entry := ledger.entry_of(against))
        or Path(against).is_dir()
        or catalogue.is_outside(against)
    ):
        return entry
    raise LabError(f"--against {against} is no model of this lab, and no idea that it has tried")


@dataclass(frozen=True)
class Setup:
    params: Params
    name: str  # of the baseline
    baseline: Entry | None  # unless it is a model that is not trained here
    entry: Json  # of each idea, but for its file

    @classmethod
    def of(cls, params: Params, recipe: str | None, against: str | None, changes: Json) -> Setup:
        """`changes` reach both sides, but for the idea's settings."""
        base, (shared, settings) = _of_recipe(params, recipe or RECIPE), _parted(changes)
        theirs = _entry_named(params, against, base) if against else base
        if theirs and not recipe:
            base, _ = _parted(theirs)
        name = against or base["recipe"]
        baseline = entry_in(params, merge(theirs, shared), name) if theirs else None
        if baseline and shared:  # which make it unlike its recipe
            baseline = replace(baseline, baseline=None)
        return cls(params, name.removesuffix(".py"), baseline, merge(merge(base, shared), settings))

    def prepare(self, jobs: int | None) -> None:
        """Bring the tokens up to date, and any model that is the baseline."""
        tokenizers = {self.entry["tokenizer"]}
        tokenizers |= {self.baseline.candidates[0].tokenizer} if self.baseline else set()
        if unknown := tokenizers - {*self.params.names("tokenizers")}:
            raise LabError(f"{self.params.path} has no tokenizers.{min(unknown)}")
        stages = [f"tokenize@{name}" for name in sorted(tokenizers)]
        if not self.baseline and self.name in self.params.models():
            stages.append(f"score@{self.name}")
        if not is_current(stages):
            with redirect_stdout(sys.stderr):
                run_stages(stages, jobs, quiet=True)

    def with_seen(self, text: Text) -> Text:
        """A baseline from elsewhere may have been trained on more of the text than the ideas."""
        if self.baseline or catalogue.is_outside(self.name):
            return text
        seen = seen_by([Seen.read(catalogue.model_folder(self.name))], [text.contents])
        return replace(text, seen=text.seen | seen)

    def baseline_on(self, text: Text) -> Trainable | Side:
        if self.baseline:
            return Trainable.of(self.params, self.baseline)
        seeds = catalogue.load_seeds(self.name)
        return side_on(text, seeds[0].config, [seed.raw for seed in seeds])

    def entry_for(self, path: Path) -> Json:
        return self.entry | {"idea": path.as_posix()}

    def side(self, path: Path) -> Trainable:
        entry = entry_in(self.params, self.entry_for(path), path.stem)
        return Trainable.of(self.params, entry.against(self.baseline) if self.baseline else entry)
