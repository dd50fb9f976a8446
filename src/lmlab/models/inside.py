"""What happens inside a network as it reads a text."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import nn

from lmlab.core.errors import LabError
from lmlab.core.protocol import Floats
from lmlab.models.network import NetworkModel
from lmlab.nets.transformer.maps import attention_maps
from lmlab.nets.transformer.mlp import Mlp
from lmlab.nets.transformer.model import Transformer
from lmlab.nets.transformer.moe import MixtureOfExperts, Router
from lmlab.report.page import spelling

MAX_MAPPED = 2048  # tokens; the weights take the square of this for each head
MAX_LABELLED = 64  # tokens on the axis of a figure


class Inside:
    """Position 0 is the primer, which stands before every text. Layers count from 0."""

    def __init__(self, model: NetworkModel, tokens: list[int]) -> None:
        self._net, context = model.net, model.net.config.context
        if len(tokens) > context:
            raise LabError(
                f"the text has {len(tokens) - 1:,} tokens; {context - 1:,} fit the context"
            )
        self._inputs = torch.tensor([tokens], device=model.device)
        self.pieces = [spelling(model.tokenizer.pieces[token]) for token in tokens]

    def _calls(self, modules: Sequence[nn.Module]) -> list[tuple[Any, Any]]:
        """The first input and the output of each of these modules, in the order that they ran."""
        calls = []
        with ExitStack() as hooks, torch.inference_mode():
            for module in modules:
                hook = module.register_forward_hook(lambda _, x, y: calls.append((x[0], y)))
                hooks.enter_context(hook)
            self._net(self._inputs)
        return calls

    @cached_property
    def hidden_states(self) -> list[Floats]:
        """Each (positions, width): what enters the first layer, then what leaves each layer.

        The last is what the head reads, after any final norm. Other families than the transformer
        give only the first and the last.
        """
        body = self._net.body
        sublayers = list(body.sublayers) if isinstance(body, Transformer) else []
        *inner, (embeddings, final) = self._calls([*sublayers, body])
        ends = [n for n, s in enumerate(sublayers) if isinstance(s.layer, Mlp | MixtureOfExperts)]
        first = inner[0][0] if inner else embeddings
        states = [first, *(inner[end][1] for end in ends[:-1]), final]
        return [state[0].cpu().numpy() for state in states]

    @cached_property
    def attention(self) -> dict[int, Floats]:
        """For each layer that attends, the weights (heads, queries, keys)."""
        mixers = getattr(self._net.config, "layer_mixers", [])
        if not (layers := [n for n, mixer in enumerate(mixers) if mixer in ("full", "sliding")]):
            raise LabError("this network has no attention")
        if len(self.pieces) > MAX_MAPPED:
            raise LabError(f"attention is shown for at most {MAX_MAPPED:,} tokens")
        maps = attention_maps(self._net, self._inputs)
        return {layer: each[0].cpu().numpy() for layer, each in zip(layers, maps, strict=True)}

    @cached_property
    def routing(self) -> pd.DataFrame:
        """A row for each expert that a position was sent to, with its gate."""
        if not (routers := [m for m in self._net.modules() if isinstance(m, Router)]):
            raise LabError("this network has no mixture of experts")
        rows = []
        for layer, (_, (gates, routing)) in enumerate(self._calls(routers)):
            for (position, rank), expert in np.ndenumerate(routing.chosen.cpu().numpy()):
                gate = gates[position, rank].item()
                rows.append((layer, position, self.pieces[position], expert, gate))
        return pd.DataFrame(rows, columns=["layer", "position", "text", "expert", "gate"])

    def plot_attention(self, layer: int, head: int) -> Figure:
        """Each row shows where one position looked."""
        if layer not in self.attention:
            raise LabError(f"layer must be one of {list(self.attention)} (got {layer})")
        if head not in (heads := range(len(self.attention[layer]))):
            raise LabError(f"head must be one of {list(heads)} (got {head})")
        figure = Figure(figsize=(7, 6), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(axes.imshow(self.attention[layer][head], vmin=0, vmax=1), label="Weight")
        axes.set(title=f"Layer {layer}, head {head}", xlabel="Key", ylabel="Query")
        if len(self.pieces) <= MAX_LABELLED:
            places, labels = range(len(self.pieces)), [repr(piece) for piece in self.pieces]
            axes.set_xticks(places, labels, fontsize=7, parse_math=False, rotation=90)
            axes.set_yticks(places, labels, fontsize=7, parse_math=False)
        return figure
