"""A trained network behind the model protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from lmlab.core.errors import LabError
from lmlab.core.files import stored_blocks
from lmlab.core.folders import TRAIN
from lmlab.core.ideas import named_in_lab
from lmlab.core.params import Runtime, lookup, parse
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.core.saved import SavedModel
from lmlab.nets.building import AnyNetwork, load_arrays, running, self_trained, stored_network
from lmlab.nets.cache import Cache, Packing
from lmlab.nets.device import prepare, threads
from lmlab.nets.inference import as_inputs
from lmlab.nets.layers import Linear
from lmlab.nets.network import AnyArchitecture, Network
from lmlab.nets.seeding import keeping_random_state
from lmlab.nets.transformer.model import Transformer
from lmlab.scoring.batches import distinct_prefixes
from lmlab.tokenizers.tokens import TrainingTokens, primed


def _with_idea(saved: SavedModel) -> SavedModel:
    """With its idea if its network needs that, and else without."""
    if not lookup(saved.config, "idea.changes_network"):
        return replace(saved, idea=None)
    digest, path = saved.config["idea"]["sha256"], saved.config["idea"].get("path", "")
    if saved.idea and saved.idea.digest != digest:
        raise LabError(f"{saved.idea.path} or a neighbour is not as this model was trained with")
    return saved if saved.idea else replace(saved, idea=named_in_lab(digest, path))


def _network(saved: SavedModel, tokenizer: Tokenizer, may_train: bool) -> AnyNetwork:
    params, idea = saved.config["params"], saved.idea
    config = parse(AnyArchitecture, params["net"], "net")
    if not idea or "train" not in idea.functions or "model" in idea.functions:
        return stored_network(config, tokenizer, saved)
    if not may_train:
        raise LabError(f"{idea.path} defines no model(), so what it trained cannot be loaded again")
    text = primed(tokenizer, saved.config["primer"], stored_blocks(TRAIN))
    tokens = TrainingTokens(text, params["train"]["hold_out"], params["train"]["max_tokens"])
    net = self_trained(config, len(tokenizer.pieces), tokens.joined(), params, idea)
    return load_arrays(net, saved.arrays)


class NetworkModel:
    """Predicts in fp32, whatever it was trained in.

    `net` is the network, if it is at hand. If an idea gives it only by training it, `may_train`
    allows that, on the lab's text; the stored weights then replace the new ones.
    """

    def __init__(
        self,
        saved: SavedModel,
        tokenizer: Tokenizer,
        runtime: Runtime,
        net: AnyNetwork | None = None,
        may_train: bool = False,
    ) -> None:
        self.tokenizer, self.primer = tokenizer, saved.config["primer"]
        self.device, self.threads = prepare(runtime), runtime.threads
        saved = _with_idea(saved)
        self.idea = saved.idea
        self.is_fine_tuned = saved.config.get("origin") == "fine-tuned"
        with keeping_random_state(), running(self.idea, afresh=not net):
            self.module = (net or _network(saved, tokenizer, may_train)).to(self.device).eval()
        # Users' layers know nothing of our cache, so they read the whole window each time.
        self.is_ours = isinstance(self.module, Network) and not self.idea
        self.context: int | None = self.module.config.context
        self.numbers_per_token = self._numbers_per_token()

    @property
    def net(self) -> Network:
        if not isinstance(self.module, Network):
            raise LabError("this needs one of lmlab's own networks, and not a user's module")
        return self.module

    def _numbers_per_token(self) -> int:
        """About how many it reads."""
        if not self.is_ours:
            return sum(p.numel() for p in self.module.parameters())
        config, weights = self.net.config, sum(p.numel() for p in self.net.body.parameters())
        return weights + config.hidden_size * len(self.tokenizer.pieces) + config.cache_numbers()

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
        if not self.is_ours:
            raise LabError("a network with an idea's layers runs in the precision that it has")
        self.can_pack = self.can_pack  # found out now, since the check needs fp32
        self.net.head.centre(self.net.tokens.weight)
        for module in self.net.modules():
            if isinstance(module, Linear):
                module.bfloat16()

    def after_excerpts(self, seed: int) -> NetworkModel:
        """A view whose counts do not favour the end of the training text. It shares the weights."""
        if not isinstance(self.module, Network) or not self.module.config.counts:
            return self
        if self.is_fine_tuned:  # its parent's text is counted too, and only the end is its own
            return self
        view = copy(self)
        view.module = copy(self.module)
        # A shallow copy shares its table of layers, so assigning a layer would change both.
        view.module._modules = self.net._modules | {"counts": self.net.counts.after_excerpts(seed)}
        return view

    def start(self) -> Cache:
        return Cache()

    def predict(
        self, tokens: Tokens, state: Cache | None = None, last: int | None = None
    ) -> Floats:
        inputs, time = as_inputs(self.module, tokens), tokens.shape[1]
        if self.is_ours:
            with torch.inference_mode(), self._suited_to(tokens.size):
                return self.module(inputs, state, last).log_probs.cpu().numpy()
        context = self.module.config.context
        if (length := time + (state.length if state else 0)) > context:
            raise LabError(f"{length} tokens exceed the context of {context}")
        if state:
            inputs, state.length = state.extend("tokens", inputs, context, 1), length
        with torch.no_grad(), self._suited_to(inputs.numel()), running(self.idea):
            return self.module(inputs).log_probs[:, -(last or time) :].cpu().numpy()

    def predict_targets(self, tokens: Tokens, targets: Tokens) -> Floats:
        """The log-probabilities (rows, last) of just these next tokens; counts find them sooner."""
        inputs, wanted = as_inputs(self.module, tokens), as_inputs(self.module, targets)
        last = targets.shape[1]
        if not self.is_ours:
            log_p = self.predict(tokens, last=last)
            return np.take_along_axis(log_p, targets[..., None], 2)[..., 0]
        with torch.inference_mode(), self._suited_to(tokens.size):
            return self.module(inputs, last=last, targets=wanted).log_probs[..., 0].cpu().numpy()

    def predict_packed(self, tokens: Tokens, cells: Tokens, prefixes: Tokens) -> Floats:
        """Log-probabilities (prefixes, vocabulary), after each distinct prefix of a `Packing`."""
        packing = Packing(as_inputs(self.module, cells), as_inputs(self.module, prefixes))
        with torch.inference_mode(), self._suited_to(len(cells)):
            output = self.module(as_inputs(self.module, tokens), last=len(cells), packing=packing)
            return output.log_probs[0].cpu().numpy()

    @cached_property
    def can_pack(self) -> bool:
        """Tried out, since a lab may have added code that looks back in time without unpacking."""
        if not self.is_ours or not isinstance(self.net.body, Transformer) or self.net.config.copies:
            return False
        time = min(12, self.net.config.context)
        tokens = np.random.default_rng(0).integers(len(self.tokenizer.pieces), size=(3, time))
        tokens[1, : time // 2] = tokens[0, : time // 2]
        cells, prefixes = distinct_prefixes(tokens, np.full(3, time))
        try:
            error = self.predict_packed(tokens, cells, prefixes)[prefixes] - self.predict(tokens)
        except RuntimeError, IndexError, ValueError:  # such code may also trip over the shapes
            return False
        return bool(np.abs(error).mean() < 1e-4)
