"""On a GPU, launching a small step's kernels one by one costs more than they do."""

import torch
from torch import Tensor

from lmlab.core.params import Json
from lmlab.training.loop import Batch, Loop


class GraphedLoop(Loop):
    """Records a step as a CUDA graph, and replays it. No shape or constant may vary."""

    _stream: torch.cuda.Stream | None = None
    _graph: torch.cuda.CUDAGraph | None = None

    def update(self, batch: Batch) -> Tensor:
        if self._stream is None:  # libraries and the optimizer set themselves up on first use
            self._stream = torch.cuda.Stream()
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                metrics = super().update(batch)
            torch.cuda.synchronize()
            return metrics

        # A graph reads its inputs from fixed places.
        groups = self.optimizer.param_groups
        if self._graph is None:
            self._batch = batch
            self._rates = [torch.zeros((), device=batch.tokens.device) for _ in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = rate.fill_(group["lr"])
        for place, tensor in zip(self._batch, batch, strict=True):
            if place is not None and tensor is not None:
                place.copy_(tensor)
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._metrics = super().update(self._batch)
        self._graph.replay()
        return self._metrics.clone()

    def load_state_dict(self, state: Json) -> None:
        super().load_state_dict(state)
        self._stream = self._graph = None  # the optimizer's state is in new places
