"""What an idea's network and optimizer need of training."""

from dataclasses import dataclass

from torch import Tensor, nn

from lmlab.core.errors import Failure
from lmlab.training.loop import Callback, Loop


@dataclass
class Connected(Callback):
    """A layer that is left out of the optimizer, or of the network, would look like a weak idea."""

    net: nn.Module

    def on_start(self, loop: Loop) -> None:
        objective, _ = loop.loss(self.net, loop.batches(0))
        used = _leaves(objective)
        stepped = {*group["params"] for group in loop.optimizer.param_groups}
        known = set(self.net.parameters())
        if strays := [p for p in used - known if isinstance(p, nn.Parameter)]:
            raise Failure(
                f"a parameter of shape {min(tuple(p.shape) for p in strays)} is used but is not "
                "part of the network, so it would never be trained or saved; make its layer an "
                "attribute of a module, or keep a list of layers in an nn.ModuleList"
            )
        if not used & stepped:
            raise Failure("the loss depends on none of the optimizer's parameters")


def _leaves(result: Tensor) -> set[Tensor]:
    """The tensors that its gradient would reach."""
    todo, seen = [result.grad_fn] if result.grad_fn else [], set()
    while todo:
        seen.add(node := todo.pop())
        todo += [each for each, _ in node.next_functions if each and each not in seen]
    return {node.variable for node in seen if hasattr(node, "variable")}


class OptimizerModes(Callback):
    """A schedule-free optimizer has one set of weights to train with, and another to end on."""

    def on_start(self, loop: Loop) -> None:
        getattr(loop.optimizer, "train", lambda: None)()

    def after_step(self, loop: Loop) -> None:
        if loop.step == loop.stops[-1]:  # before the last evaluation
            self.on_end(loop)

    def on_end(self, loop: Loop) -> None:
        getattr(loop.optimizer, "eval", lambda: None)()
