"""A user's module from tokens to logits, behind the interface of our networks."""

from typing import Any, Literal

from torch import Tensor, nn

from lmlab.core.errors import Failure, LabError
from lmlab.nets.network import ArchitectureConfig, Output


class ModuleConfig(ArchitectureConfig):
    """lmlab knows only its context."""

    family: Literal["module"]
    width: int = 1

    def body(self) -> nn.Module:
        raise LabError("net.family: module needs an idea that defines model or train")

    def cache_numbers(self) -> int:
        return 0


class UserNetwork(nn.Module):
    def __init__(self, module: Any, config: ArchitectureConfig, vocab_size: int) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise Failure(f"the model must be an nn.Module (got {type(module).__name__})")
        self.module, self.config, self.vocab_size = module, config, vocab_size

    def forward(self, tokens: Tensor, targets: Tensor | None = None, starts: Any = None) -> Output:
        logits = self.module(tokens.contiguous())  # users' code often takes a `view` of them
        if isinstance(logits, tuple | dict):  # nanoGPT's and Hugging Face's begin with the logits
            logits = logits["logits"] if isinstance(logits, dict) else logits[0]
        wanted, got = (*tokens.shape, self.vocab_size), tuple(getattr(logits, "shape", ()))
        if got != wanted:
            raise Failure(f"the logits must be (rows, time, vocabulary), {wanted}, and are {got}")
        log_probs = logits.float().log_softmax(-1)
        if targets is not None:
            log_probs = log_probs.gather(-1, targets[..., None])
        return Output(log_probs, logits, [], log_probs)
