"""A trained network behind the model protocol."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from lmlab.core.params import Runtime, parse
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.core.saved import SavedModel
from lmlab.nets.building import build_network
from lmlab.nets.cache import Cache
from lmlab.nets.device import prepare, threads
from lmlab.nets.layers import Linear
from lmlab.nets.network import AnyArchitecture


class NetworkModel:
    """Predicts in fp32, whatever it was trained in."""

    def __init__(self, saved: SavedModel, tokenizer: Tokenizer, runtime: Runtime) -> None:
        self.tokenizer, self.primer = tokenizer, saved.config["primer"]
        self.device, self.threads = prepare(runtime), runtime.threads
        trained = parse(AnyArchitecture, saved.config["params"]["net"], "net")
        with torch.random.fork_rng([]):  # leave the caller's random numbers alone
            self.net = build_network(trained, tokenizer, saved).to(self.device).eval()
        config = self.net.config
        self.context: int | None = config.context
        weights = sum(p.numel() for p in self.net.body.parameters())
        head = config.hidden_size * len(tokenizer.pieces)
        self.numbers_per_token = weights + head + config.cache_numbers()  # about how many it reads

    @contextmanager
    def _suited_to(self, tokens: int) -> Iterator[None]:
        """Do without oneDNN and threads where they take longer to start than they save."""
        enabled, is_small = torch.backends.mkldnn.enabled, tokens * self.numbers_per_token < 1 << 21
        torch.backends.mkldnn.enabled = enabled and tokens >= 64  # type: ignore[assignment]
        try:
            with threads(1 if is_small else self.threads):
                yield
        finally:
            torch.backends.mkldnn.enabled = enabled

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
        with torch.inference_mode(), self._suited_to(tokens.size):
            inputs = torch.from_numpy(tokens.astype(np.int64)).to(self.device)
            return self.net(inputs, state, last).log_probs.cpu().numpy()
