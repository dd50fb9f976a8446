"""A neural language model: embeddings, a body that reads them in order, and a head."""

from abc import abstractmethod
from typing import Annotated, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from lmlab.core.errors import LabError
from lmlab.core.params import Config, Share
from lmlab.core.registry import any_subclass
from lmlab.nets.cache import Cache, ForwardState, Packing, Routing
from lmlab.nets.copying import CopyConfig, Copying, find_candidates
from lmlab.nets.counts.experts import CountsConfig
from lmlab.nets.counts.layer import Counts
from lmlab.nets.head import Head
from lmlab.nets.layers import suffix_hashes
from lmlab.nets.limits import MAX_PARAMETERS, Context, Count, Width


class ArchitectureConfig(Config):
    """What the families have in common. A subclass in this package adds a `family`."""

    context: Context
    width: Width  # of the embeddings
    tie: bool = False
    softmaxes: Count = 1
    init: Literal["torch", "gpt2", "zero"] = "torch"
    embedding_std: PositiveFloat = 0.02
    bigrams: NonNegativeInt = 0  # rows in a hashed table of bigram embeddings
    copying: CopyConfig | None = None
    counts: CountsConfig | None = None
    input_dropout: Share = 0.0  # of whole tokens
    edge_dropout: Share = 0.0  # of what enters and leaves the body
    within_documents: bool = False  # attention and copying stop at an end-of-text token

    @property
    def hidden_size(self) -> int:
        return self.width

    @property
    def copies(self) -> bool:
        """Whether it can predict by looking up earlier text, even before any training."""
        return bool(self.copying or self.counts)

    @property
    def keeps_tokens(self) -> bool:
        return self.copies or bool(self.bigrams) or self.within_documents

    @abstractmethod
    def body(self) -> nn.Module:
        """A module from (embeddings, `ForwardState`, n) to the last n hidden states."""

    def rough_parameters(self) -> float:
        """Of the body, within a small factor, known without building it."""
        return 0

    def refuse_oversized(self, vocab_size: int = 0) -> None:
        tables = (vocab_size + self.bigrams) * self.width + vocab_size * self.hidden_size
        count = self.rough_parameters() + tables + (self.softmaxes - 1) * self.hidden_size**2
        if count > MAX_PARAMETERS:
            raise LabError(f"about {count:.2g} parameters are past the limit of {MAX_PARAMETERS:,}")

    def suits_any_length(self) -> bool:
        """Whether what it learns on short windows carries over to long ones."""
        return True

    @property
    def receptive_field(self) -> int:
        """At most how many earlier embeddings a hidden state depends on."""
        return self.context

    def attention_flops(self, length: int) -> int:
        """Training FLOPs per token, in windows of this length, that no parameter accounts for."""
        return 0

    @abstractmethod
    def cache_numbers(self) -> int:
        """How many numbers the body caches for one full context."""

    def cache_bytes(self, bits: int = 32) -> int:
        """Of those numbers, and of any tokens and match lengths that are kept beside them."""
        token = 8 if self.keeps_tokens else 0
        match_length = 1 if self.counts else 0
        return self.cache_numbers() * bits // 8 + self.context * (token + match_length)

    def check(self) -> None:
        if self.tie and self.hidden_size != self.width:
            raise ValueError("tie needs hidden and width to be equal")


type AnyArchitecture = Annotated[ArchitectureConfig, any_subclass("lmlab.nets", "family")]


class Output(NamedTuple):
    log_probs: Tensor  # (rows, last, vocabulary), or (rows, time, 1) for targets
    logits: Tensor
    routings: list[Routing]
    own_log_probs: Tensor  # like `log_probs`, of the softmax without copying or counts


class Network(nn.Module):
    def __init__(self, config: ArchitectureConfig, vocab_size: int, eos: int | None = None) -> None:
        super().__init__()
        self.config, self.eos = config, -1 if eos is None else eos
        if torch.get_default_device().type != "meta":  # where nothing is allocated
            config.refuse_oversized(vocab_size)
        self.unedited: set[nn.Parameter] = set()  # those that it had before an idea's edit
        self.tokens = nn.Embedding(vocab_size, config.width)
        nn.init.normal_(self.tokens.weight, std=config.embedding_std)
        if config.bigrams:
            zeros = torch.zeros(config.bigrams, config.width)
            self.bigrams = nn.Embedding.from_pretrained(zeros, freeze=False)
        if config.copying:
            self.copying = Copying(config.copying, vocab_size, config.width, config.hidden_size)
        if config.counts:
            self.counts = Counts(config.counts, vocab_size, config.width, config.hidden_size)
        self.body = config.body()
        self.head = Head(config.hidden_size, vocab_size, config.softmaxes, config.tie)
        if self.head.output is not None:
            nn.init.normal_(self.head.output.weight, std=0.0 if config.init == "zero" else 0.02)

    def forward(
        self,
        tokens: Tensor,
        cache: Cache | None = None,
        last: int | None = None,
        targets: Tensor | None = None,
        starts: Tensor | None = None,
        packing: Packing | None = None,
    ) -> Output:
        """In training, each row `starts` at a place of the training text, which counts go by.

        With a `packing`, a transformer gives one row, of the rows' distinct prefixes.
        """
        config, time = self.config, tokens.shape[1]
        state = ForwardState(cache, cache.length if cache else 0, packing=packing)
        if state.start + time > config.context:
            raise LabError(f"{state.start + time} tokens exceed the context of {config.context}")
        if config.keeps_tokens:
            history = state.with_past("tokens", tokens, config.context)
        if config.within_documents:
            place = torch.arange(history.shape[1], device=tokens.device)
            state.age = place - (place * (history == self.eos)).cummax(1).values

        x = self.tokens(tokens)
        if config.bigrams:
            x = x + self.bigrams((suffix_hashes(history, 2)[1][:, -time:] >> 20) % config.bigrams)
        if config.input_dropout and self.training:
            x = x * (torch.rand_like(x[..., :1]) >= config.input_dropout)
        if config.copying:
            candidates = find_candidates(history, time, config.copying)
            if state.age is not None:
                inside = candidates.distance <= state.age[:, -time:, None]
                candidates = candidates._replace(found=candidates.found & inside)
            x = x + self.copying.describe(candidates)
        if config.counts:
            read = min((last or time) + config.receptive_field, time)  # the rest changes nothing
            counted = self.counts.look_up(history, time, read, starts, state, config.context)
            x = x + F.pad(self.counts.describe(counted), (0, 0, time - read, 0))

        x = F.dropout(x, config.edge_dropout, self.training)
        hidden = self.body(x, state, last or time)
        x = F.dropout(hidden, config.edge_dropout, self.training)
        if cache:
            cache.length += time

        targets = None if targets is None else targets[..., None]
        logits = self.head.logits(x, self.tokens.weight)
        if config.counts and config.counts.recency:
            logits = logits + self.counts.boost(hidden, counted)[:, :, None]
        log_probs = own = self.head.log_probs(x, logits, targets)
        if config.copying:
            log_probs = self.copying.mix(log_probs, x, candidates, targets)
        if config.counts:
            log_probs = self.counts.mix(log_probs, hidden, counted, targets)
        return Output(log_probs, logits, state.routings, own)
