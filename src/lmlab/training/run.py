"""A run's whole description, and its result."""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Self

from lmlab.core.ideas import Idea
from lmlab.core.params import Runtime
from lmlab.core.saved import Metadata, SavedModel, Size, TrainingLog
from lmlab.nets.building import AnyNetwork
from lmlab.nets.device import arithmetic
from lmlab.tokenizers.tokens import Dataset
from lmlab.training.settings import NetworkConfig, Plan


@dataclass(frozen=True)
class Run:
    """With the code, this is all that the result depends on."""

    config: NetworkConfig
    data: Dataset
    runtime: Runtime
    parent: SavedModel | None = None  # whose weights it starts from
    max_threads: int | None = None
    idea: Idea | None = None
    label: str = ""  # for progress bars; it changes no result

    @property
    def threads(self) -> int:
        wanted = self.config.train.threads or self.runtime.threads
        return min(wanted, self.max_threads or wanted)

    def with_train(self, **changes: Any) -> Self:
        return replace(self, config=self.config.with_train(**changes))

    def defines(self, function: str) -> bool:
        return self.idea is not None and function in self.idea.functions

    def call(self, function: str, *arguments: Any) -> Any:
        assert self.idea
        return self.idea.call(function, self.config.settings, *arguments)

    def digest(self) -> str:
        """Runs that have the same one give the same bytes, on one kind of processor."""
        data, parent, idea = self.data, self.parent, self.idea and self.idea.digest
        settings = self.config, self.threads, arithmetic(self.runtime), data.made_from, idea
        texts = [sha256(tokens.data).digest() for tokens in (data.train, data.valid)]
        start = parent and (parent.config, parent.weights_sha256())
        return sha256(repr((settings, data.tokenizer.to_json(), texts, start)).encode()).hexdigest()

    def metadata(self, plan: Plan, steps: int, size: Size) -> Metadata:
        """Of the model after so many steps. `size` has the tokens and the FLOPs of one."""
        size, parent = size.copy(), self.parent.config if self.parent else None
        for key in ("tokens", "flops"):
            # A parent's training is part of its child's. That of a pretrained model is not known.
            before, each = parent["size"][key] if parent else 0, size[key]
            size[key] = None if before is None or each is None else before + steps * each
        about = self.data.metadata("network", self.config, size)
        about["origin"] = "fine-tuned" if parent else "scratch"
        about["trained_with"] = arithmetic(self.runtime)
        about["effective"] = {
            "steps": steps,
            "batch": plan.config.batch,
            "length": plan.length,
            "weight_decay": plan.config.optimizer.weight_decay,
            "threads": self.threads,
        }
        if idea := self.idea:
            about["idea"] = {"sha256": idea.digest, "changes_network": idea.changes_network}
        for handed_down in ("outside_data", "inherited", "extension"):
            if parent and handed_down in parent:
                about[handed_down] = parent[handed_down]
        return about


@dataclass(frozen=True)
class Result:
    model: SavedModel
    log: TrainingLog
    seconds: float  # in counting and in steps; in no output, or no two runs would be the same
    snapshots: dict[int, SavedModel] = field(default_factory=dict)  # by step
    expert_load: list[list[float]] = field(default_factory=list)
    net: AnyNetwork | None = None  # from an idea's own loop, which may give no way to build it

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"net": None}
