"""What a run's settings come to on a given text."""

import math
from dataclasses import dataclass

from lmlab.core.protocol import Tokens
from lmlab.nets.network import ArchitectureConfig
from lmlab.tokenizers.held_out import TrainingTokens
from lmlab.training.batches import Batches
from lmlab.training.settings import TrainConfig

LEGS, LONGEST_LEG = 20, 50
EARLIEST_EVALUATION = 16  # the step, of those that `keep_best` adds


@dataclass(frozen=True)
class Plan:
    config: TrainConfig  # sized for the text
    batches: Batches
    held_out: Tokens
    steps: int

    @classmethod
    def of(cls, text: Tokens, config: TrainConfig, net: ArchitectureConfig) -> "Plan":
        tokens = TrainingTokens(text, config.hold_out)
        held_out = tokens.held_out
        for most in filter(None, [config.max_tokens, net.counts.max_tokens if net.counts else 0]):
            tokens = TrainingTokens(tokens.last(most), 0)
        config = config.sized_for(len(tokens), net)
        length, shuffled = config.length or net.context, config.windows == "shuffled"
        batches = Batches(tokens, config.batch, length, shuffled, config.seed)
        return cls(config, batches, held_out, config.step_count(len(tokens), batches.length))

    @property
    def tokens_a_step(self) -> int:
        return self.config.batch * self.batches.length

    @property
    def evaluations(self) -> set[int]:
        return evaluated_steps(self.config, self.steps)

    @property
    def snapshots(self) -> set[int]:
        return {max(round(share * self.steps), 1) for share in self.config.snapshots}

    @property
    def stops(self) -> list[int]:
        """The steps at which a leg ends."""
        leg = min(math.ceil(self.steps / LEGS), LONGEST_LEG)
        return sorted(
            {*range(leg, self.steps, leg), self.steps} | self.evaluations | self.snapshots
        )


def evaluated_steps(config: TrainConfig, steps: int) -> set[int]:
    even = {-(-steps * n // config.evaluations) for n in range(1, config.evaluations + 1)}
    if not config.keep_best:
        return even
    # On a short text, the best step may come long before the first of those.
    halvings = (min(even) >> n for n in range(1, steps.bit_length()))
    return even | {step for step in halvings if step >= EARLIEST_EVALUATION}
