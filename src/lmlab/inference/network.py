"""A trained network behind the model protocol."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from lmlab.core.errors import LabError
from lmlab.core.params import Runtime, parse
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.core.stored import Stored
from lmlab.nets.cache import Cache
from lmlab.nets.device import prepare
from lmlab.nets.families import AnyArchitecture
from lmlab.nets.layers import Linear
from lmlab.nets.limits import MOST_CONTEXT
from lmlab.nets.network import Network, end_of_text


class NoSuchPosition(LabError):
    """The model has no way to represent a position that far in."""


@contextmanager
def _quick_start(tokens: int, numbers_per_token: int) -> Iterator[None]:
    """Do without oneDNN, and without threads, where they take longer to start than they save."""
    enabled, threads = torch.backends.mkldnn.enabled, torch.get_num_threads()
    torch.backends.mkldnn.enabled = enabled and tokens >= 64  # type: ignore[assignment]
    if alone := threads > 1 and tokens * numbers_per_token < 1 << 21:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = enabled
        if alone:
            torch.set_num_threads(threads)


class NetworkModel:
    """Predicts in fp32, whatever it was trained in, on `factor` times the trained context."""

    def __init__(
        self, stored: Stored, tokenizer: Tokenizer, runtime: Runtime, factor: int = 1
    ) -> None:
        self.tokenizer, self.primer = tokenizer, stored.config["primer"]
        trained = parse(AnyArchitecture, stored.config["params"]["net"], "net")
        if factor > 1 and getattr(trained, "positions", None) == "learned":
            raise NoSuchPosition(f"learned positions have no embedding past {trained.context}")
        if trained.context * factor > MOST_CONTEXT:
            raise LabError(
                f"{factor} times the context is past the limit of {MOST_CONTEXT:,} tokens"
            )
        held = sum(array.size for array in stored.arrays.values())
        if trained.model_copy(update={"context": 1}).rough_parameters() > 10 * held + 1e8:
            raise LabError(f"config.json describes far more than the {held:,} stored weights")
        self.context: int | None = trained.context * factor
        longer = trained.model_copy(update={"context": self.context})
        with torch.random.fork_rng([]):  # leave the caller's random numbers alone
            self.net = Network(longer, len(tokenizer.pieces), end_of_text(tokenizer))
        self.net.load_state_dict({name: torch.from_numpy(a) for name, a in stored.arrays.items()})
        self.device = prepare(runtime)
        self.net.to(self.device).eval()
        weights = sum(p.numel() for p in self.net.body.parameters())
        head = longer.hidden_size * len(tokenizer.pieces)
        self.numbers_per_token = weights + head + longer.cache_numbers()  # about how many it reads

    def round_to_bf16(self) -> None:
        """The matrices only: the residual stream, the norms and the softmax stay in fp32."""
        self.net.head.centre(self.net.tokens.weight)
        for module in self.net.modules():
            if isinstance(module, Linear):
                module.bfloat16()

    def start(self) -> Cache:
        return Cache()

    def predict(
        self, tokens: Tokens, state: Cache | None = None, last: int | None = None
    ) -> Floats:
        with torch.inference_mode(), _quick_start(tokens.size, self.numbers_per_token):
            inputs = torch.from_numpy(tokens.astype(np.int64)).to(self.device)
            return self.net(inputs, state, last).log_probs.cpu().numpy()
