"""The part of a network that is told about the experts, and shares probability with them."""

from copy import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lmlab.core.arrays import in_shared_passage
from lmlab.core.files import BLOCK
from lmlab.core.protocol import Tokens
from lmlab.nets.cache import ForwardState
from lmlab.nets.counts.excerpts import excerpts
from lmlab.nets.counts.experts import CountsConfig
from lmlab.nets.counts.recency import recent_counts
from lmlab.nets.counts.scoring import ScoringCounts, Tables
from lmlab.nets.counts.training import TrainingCounts, training_counts
from lmlab.nets.counts.trie import Nodes, count_nodes
from lmlab.nets.layers import Linear, gate_shares

PASSAGE = 32  # tokens in a row; fewer may well be shared by chance
LONG_TEXT = 1 << 20  # tokens; a shorter text's trie is soon counted again, so it is not stored
type Counted = ScoringCounts | TrainingCounts


class Counts(nn.Module):
    def __init__(self, config: CountsConfig, vocab_size: int, width: int, hidden: int) -> None:
        super().__init__()
        self.config, self.vocab_size = config, vocab_size
        self.hint = Linear(len(config.experts), width, bias=False)
        self.latest = nn.Embedding(vocab_size + 1, width)  # the last row is for "nothing"
        self.by_order = nn.Parameter(torch.full((config.order, width), 0.5))
        self.gate = Linear(hidden, len(config.experts))
        for zeroed in (self.latest.weight, self.gate.weight, self.gate.bias):
            nn.init.zeros_(zeroed)
        if config.recency:
            self.recency = Linear(hidden, len(config.recency) + config.order)
            nn.init.zeros_(self.recency.weight)
            nn.init.zeros_(self.recency.bias)
        self.nodes: Nodes | None = None  # of the trie, if it is stored beside the text
        self.set_extra_state(torch.zeros(0, dtype=torch.int32, device="cpu"))
        self.register_state_dict_post_hook(Counts._save_trie)
        self.register_load_state_dict_pre_hook(Counts._load_trie)

    # The counted text is stored with the weights, and the tables are made from it when needed.
    def get_extra_state(self) -> Tensor:
        return self.text

    def set_extra_state(self, state: Tensor) -> None:
        self.text = state
        self.tables: Tables | None = None

    def _save_trie(self, state: dict[str, Tensor], prefix: str, _: Any) -> None:
        for name, array in self.nodes._asdict().items() if self.nodes else ():
            state[f"{prefix}trie.{name}"] = torch.from_numpy(array)

    def _load_trie(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        names = [f"{prefix}trie.{name}" for name in Nodes._fields]
        is_stored = all(name in state for name in names)
        self.nodes = Nodes(*(state.pop(name).numpy() for name in names)) if is_stored else None

    def learn(self, tokens: Tokens, source: Tokens) -> None:
        """Count these tokens last. They are all or part of the text `source`.

        What it has counted of that text before is dropped, or training would learn to look it up.
        """
        known, length = self.text.numpy(), min(PASSAGE, len(source))
        blocks = np.array_split(source, 1 + len(source) // BLOCK)
        others = known[~in_shared_passage(known, blocks, length)]
        text = np.concatenate([others, tokens[-self.config.max_tokens :]], dtype=np.int32)
        self.set_extra_state(torch.from_numpy(text[-self.config.max_tokens :]))
        self.nodes = None

    def prepare_training(self, wanted: NDArray[np.bool_]) -> None:
        """`wanted` covers the tokens that it has learned last, and says which will be read."""
        text, device = self.text.numpy(), self.by_order.device
        self.trained = training_counts(text, self.vocab_size, self.config, wanted, device)

    def finish_training(self) -> None:
        del self.trained
        if len(self.text) >= LONG_TEXT:
            self.tables = None  # or two tries would be held
            self.nodes = count_nodes(self.text.numpy(), self.vocab_size, self.config.longest)

    def look_up(
        self,
        history: Tensor,
        new: int,
        last: int,
        starts: Tensor | None,
        state: ForwardState,
        context: int,
    ) -> Counted:
        """For windows that start at these places of the training text, or else for a new text.

        The `history` ends with `new` tokens, and the counts are those of its `last`.
        """
        if starts is not None:
            return self.trained.at(starts, new)
        blank = torch.zeros(len(history), new, dtype=torch.uint8)
        match_lengths = state.with_past(self, blank, context)
        tokens = history.cpu().numpy()
        return ScoringCounts(self._tables(), tokens, match_lengths.numpy(), new, last)

    def _tables(self) -> Tables:
        if not self.tables:
            self.tables = Tables(self.text.numpy(), self.vocab_size, self.config, self.nodes)
        return self.tables

    def after_excerpts(self, seed: int) -> Counts:
        """The same weights and counts, for a text that follows excerpts of the training text."""
        tables, other = self._tables(), copy(self)
        other.tables = tables.with_tail(excerpts(self.text.numpy(), len(tables.tail), seed))
        return other

    def describe(self, counted: Counted) -> Tensor:
        """An input embedding: how much each expert has seen, and what followed last time."""
        totals, latest = (t.to(self.by_order.device) for t in (counted.totals, counted.latest))
        return self.hint(totals.log1p() / 2) + (self.latest(latest) * self.by_order).sum(-2)

    def boost(self, hidden: Tensor, counted: Counted) -> Tensor:
        """What each token's logit gains for being recent, or the latest follower.

        Unlike an expert, this multiplies the network's own odds, so it favours a name that has
        just occurred only where a name fits.
        """
        lookbacks, nothing = self.config.recency, self.vocab_size
        weights = self.recency(hidden).float()
        seen = counted.seen.to(hidden.device)
        boost = recent_counts(weights[..., : len(lookbacks)], seen, lookbacks, nothing, torch.log1p)
        latest = counted.latest[:, -hidden.shape[1] :].to(hidden.device, torch.long)
        gains = weights[..., len(lookbacks) :] * (latest != nothing)
        return boost.scatter_add(2, latest.clamp(max=nothing - 1), gains.to(boost))

    def mix(
        self,
        log_p: Tensor,
        hidden: Tensor,
        counted: Counted,
        targets: Tensor | None,
    ) -> Tensor:
        """Add the experts to `log_p`, which covers the vocabulary or else just `targets`."""
        totals = counted.totals[:, -hidden.shape[1] :].to(hidden.device)
        own, shares = gate_shares(self.gate(hidden).float(), totals > 0)
        weights = shares / totals.clamp(min=1)
        if isinstance(counted, TrainingCounts):
            p = (weights * counted.hits).sum(-1, keepdim=True)
        elif targets is None:
            p = torch.from_numpy(counted.weighted_counts(weights.numpy(force=True))).to(log_p)
        else:
            hits = counted.weighted_hits(weights.numpy(force=True), targets.numpy(force=True))
            p = torch.from_numpy(hits).to(log_p)
        return torch.addcmul(p, own, log_p.exp()).clamp(min=1e-30).log()
