"""What `lmlab train` reports: the loss on held-out text that neither the model nor a parent saw."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lmlab.core.files import stored_blocks
from lmlab.core.params import Json
from lmlab.core.saved import TrainingLog
from lmlab.core.seen import Seen, has_new, seen_by
from lmlab.export.formats import holds_text
from lmlab.models.model import Model
from lmlab.report.page import ShadedScore
from lmlab.scoring.tables import Score, join
from lmlab.scoring.texts import ScoredText

MAX_VALIDATED = 300_000  # characters


@dataclass(frozen=True)
class HeldOut:
    """The start of the validation text or of the test text."""

    text: str
    seen: Seen | None  # by the model, once it is trained

    @classmethod
    def read(cls, path: Path, seen: Seen | None) -> Self:
        return cls(next(stored_blocks(path))[:MAX_VALIDATED], seen)

    def within(self, model: Model, tokens: int) -> HeldOut:
        """A pretrained model is slow, so it reads about as much as one of its evaluations does."""
        if "outside_data" not in model.config:
            return self
        share = tokens / len(model.encode(self.text))
        return HeldOut(self.text[: max(round(share * len(self.text)), 1)], self.seen)

    @property
    def overlap(self) -> float:
        return float(seen_by([self.seen], [self.text]).mean())

    def score(self, model: Model) -> Score | None:
        """On the part that is new, if there is one."""
        if not has_new(seen := seen_by([self.seen], [self.text])):
            return None
        text = ScoredText(model.raw, [self.text].copy, shows_progress=True)
        if not seen.any():
            return ShadedScore.of(text)
        return text.score_of_new(join(text.rows(top=False)), seen)


class Trained(Model):
    """A model, with what its training found."""

    folder: Path
    valid: Score | None  # on the new part of the validation text; nothing was chosen on it
    test: Score | None = None
    before: Score | None = None  # its parent's, on the same validation text
    overlap: dict[str, float]  # the share of each held-out text that is not new
    record: TrainingLog | Json  # empty for a count model

    def _loss(self, label: str, score: Score | None, name: str) -> str:
        seen = f"{self.overlap[name]:.1%} of the {name} text"
        if score is None:
            return (
                f"No held-out loss: this model or its parent was trained on {seen}. "
                "Give a new text to `lmlab score`."
            )
        rest = f", leaving out the {seen} that was trained on" if self.overlap[name] else ""
        return f"{label}: {score.describe()} on {score.characters:,} held-out characters{rest}."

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
        if self.before:
            lines.append(self._loss("Before", self.before, "valid"))
        lines.append(self._loss("After" if self.before else "Loss", self.valid, "valid"))
        if "test" in self.overlap:
            lines.append(self._loss("Test", self.test, "test"))
        holding = " It holds the training text, word for word." if holds_text(self.saved) else ""
        return "\n".join([*lines, f"The model is in {self.folder}.{holding}"])
