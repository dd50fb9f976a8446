"""What a run's settings come to on a given text."""

import math
from functools import cached_property

from lmlab.nets.network import ArchitectureConfig
from lmlab.tokenizers.held_out import TrainingTokens
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.batches import Batches
from lmlab.training.settings import TrainConfig

INTERVALS, MAX_INTERVAL = 20, 50  # in a run, unless they would have more steps than this
EARLIEST_EVALUATION = 16  # the step, of those that `keep_best` adds
MAX_LOGITS = 1 << 25  # of an evaluated window that is longer than those of training


class Plan:
    def __init__(self, data: Dataset, config: TrainConfig, net: ArchitectureConfig) -> None:
        limits = [config.max_tokens, net.counts.max_tokens if net.counts else None]
        limit = min(filter(None, limits), default=None)
        tokens = TrainingTokens(data.train, config.hold_out, limit)
        self.config = config = config.shrunk(len(tokens), net).tapered(len(tokens))
        length, shuffled = config.length or net.context, config.windows == "shuffled"
        self.batches = Batches(tokens, config.batch, length, shuffled, config.seed)
        self.length = self.batches.length
        self.tokens_a_step = config.batch * self.length
        self.steps = config.step_count(len(tokens), self.length)
        self.snapshots = {max(round(share * self.steps), 1) for share in config.snapshots}

        # In training, counts reach back past the window; in an evaluation they have only that.
        longest = min(net.context, MAX_LOGITS // len(data.tokenizer.pieces))
        self.evaluated_length = max(length, longest) if net.counts else length

    @cached_property
    def evaluations(self) -> set[int]:
        """The steps after which the model is evaluated."""
        count = self.config.evaluations
        even = {math.ceil(self.steps * n / count) for n in range(1, count + 1)}
        if not self.config.keep_best:
            return even
        # On a short text, the best step may come long before the first of those.
        halvings = (min(even) >> n for n in range(1, self.steps.bit_length()))
        return even | {step for step in halvings if step >= EARLIEST_EVALUATION}

    @property
    def stops(self) -> list[int]:
        """The steps at which an interval ends."""
        interval = min(math.ceil(self.steps / INTERVALS), MAX_INTERVAL)
        regular = range(interval, self.steps, interval)
        return sorted({*regular, self.steps, *self.evaluations, *self.snapshots})
