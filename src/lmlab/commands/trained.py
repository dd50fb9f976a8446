"""What `lmlab train` works with, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path

from lmlab.commands.model import Model
from lmlab.commands.shaded_score import in_words
from lmlab.core.files import Json, refuse_existing
from lmlab.core.folders import VALID
from lmlab.core.params import Params, Runtime, lookup
from lmlab.core.stored import Stored, write_seeds
from lmlab.scoring.tables import Score
from lmlab.tokenizers.building import TokenizerConfig
from lmlab.tokenizers.tokens import Dataset, text_for

MOST_VALIDATED = 300_000  # characters


class Trained(Model):
    """A model, with what its training found."""

    folder: Path
    valid: Score  # on the validation text, which nothing was fitted or chosen on
    before: Score | None = None  # its parent's, on the same text
    record: Json  # of a network's run: `steps`, `kept_step`, `curve` and more

    def describe(self) -> str:
        lines = []
        if record := self.record:
            lines.append(f"Trained for {record['steps']:,} steps.")
        if record.get("start"):
            losses = (each["held_out_bits"] for each in (record["start"], record["kept"]))
            lines.append(
                f"Kept step {record['kept_step']:,}, the best on a slice of the training text: "
                "from {:.3f} to {:.3f} bits a token.".format(*losses)
            )
        where = f"on {self.valid.characters:,} held-out characters"
        if self.before:
            lines.append(f"Before: {in_words(self.before)} {where}.")
        lines.append(f"{'After' if self.before else 'Loss'}: {in_words(self.valid)} {where}.")
        return "\n".join(lines)


@dataclass(frozen=True)
class Job:
    params: Params
    runtime: Runtime
    splits: Path  # as the split stage writes it
    out: Path
    deadline: float | None  # on the monotonic clock

    def dataset(self, tokenizer: str) -> Dataset:
        config = self.params.get(f"tokenizers.{tokenizer}", TokenizerConfig)
        return Dataset.build(self.splits, config)

    def validate(self, model: Model, evaluated_tokens: int | None) -> Score:
        """The score on the start of the validation text, the same for all but pretrained models.

        Those are slow, so they read about as much as one of their evaluations does.
        """
        text = "".join(text_for(model.raw.tokenizer, self.splits / VALID.name))[:MOST_VALIDATED]
        if evaluated_tokens and "outside_data" in model.config:
            share = evaluated_tokens / len(model.encode(text))
            text = text[: max(round(share * len(text)), 1)]
        return model.score_text(text)

    def finish(self, seeds: list[Stored], record: Json | None = None) -> Trained:
        refuse_existing(self.out)  # again, as the training may have taken hours
        write_seeds(seeds, self.out.resolve())
        model = Trained(seeds[0], self.runtime, self.out.resolve().name)
        model.valid = self.validate(model, lookup(model.config, "params.train.evaluated_tokens"))
        model.folder = self.out
        model.record = record or {}
        return model
