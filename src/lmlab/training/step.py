"""One step of gradient descent."""

import torch
import torch.distributed as dist
from torch import Tensor, nn

from lmlab.nets.counts.rehearsal import Rehearsed
from lmlab.nets.network import Network
from lmlab.nets.transformer.moe import Router
from lmlab.training import ranks
from lmlab.training.averaging import MovingAverage
from lmlab.training.optimizers import build_optimizers
from lmlab.training.settings import TrainConfig

TOKENS_AT_ONCE = 4096  # a larger batch is taken in parts, which stay in the CPU's cache


class Stepper:
    """A network with its optimizers. Calling it on a batch takes a step."""

    def __init__(
        self,
        net: Network,
        config: TrainConfig,
        dtype: torch.dtype,
        rehearsed: Rehearsed | None = None,
        average: MovingAverage | None = None,
    ) -> None:
        self.net, self.config, self.dtype, self.rehearsed = net, config, dtype, rehearsed
        self.parameters = list(net.parameters())
        self.device = self.parameters[0].device
        self.routed = any(isinstance(module, Router) for module in net.modules())
        self.optimizers = build_optimizers(net, config.optimizer, dtype)
        self.model: nn.Module = net
        if dist.is_initialized():
            self.model = nn.parallel.DistributedDataParallel(net, forward_sync_buffers=False)
        self.scale = torch.ones((), device=self.device)  # a tensor, so that a CUDA graph reads it
        self.starts = torch.zeros(
            config.batch // ranks.count(), dtype=torch.long, device=self.device
        )
        self.graph: tuple[torch.cuda.CUDAGraph, Tensor, Tensor] | None = None
        self.weights = list(net.state_dict().values())
        self.state = self.weights + [t for optimizer in self.optimizers for t in optimizer.state]
        self.average = average
        self.state += average.state if average else []
        on_gpu = self.device.type == "cuda"
        self.random = (
            torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
        )

    def save(self, weights_only: bool = False) -> list[Tensor]:
        return [tensor.clone() for tensor in (self.weights if weights_only else self.state)]

    def restore(self, saved: list[Tensor], weights_only: bool = False) -> None:
        for tensor, value in zip(self.weights if weights_only else self.state, saved, strict=True):
            tensor.copy_(value)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16, False)

    def __call__(
        self, batch: Tensor, scale: float, beta1: float | None = None, starts: Tensor | None = None
    ) -> Tensor:
        """The loss in nats, then for each expert layer its dropped share and its load.

        A network with counts needs to know where in the training text each window `starts`.
        """
        self.scale.fill_(scale)
        if starts is not None:
            self.starts.copy_(starts)
        if self.graph is None:
            return self._step(batch, beta1)
        graph, batch_slot, result = self.graph
        batch_slot.copy_(batch)
        graph.replay()
        return result.clone()

    def _backward(self, batch: Tensor, starts: Tensor, share: float) -> Tensor:
        """Add to the gradients, for windows that are this `share` of the batch."""
        rehearsed = self.rehearsed.at(starts, batch.shape[1] - 1) if self.rehearsed else None
        with self.autocast():
            output = self.model(batch[:, :-1], targets=batch[:, 1:], rehearsed=rehearsed)
        objective = loss = -output.log_probs.mean()
        if self.config.own_loss:  # or the softmax learns only what the experts leave it
            objective = loss.lerp(-output.own_log_probs.mean(), self.config.own_loss)
        objective = objective + sum(routing.penalty for routing in output.routings)
        if self.config.z_loss:
            objective = objective + self.config.z_loss * output.logits.logsumexp(-1).square().mean()
        (share * objective).backward()
        experts = (t for r in output.routings for t in (r.load.new_tensor([r.dropped]), r.load))
        return share * torch.cat([loss[None], *experts]).detach()

    def _step(self, batch: Tensor, beta1: float | None = None) -> Tensor:
        # Experts are balanced over the whole batch, and a GPU gains nothing from parts.
        whole = self.routed or self.device.type == "cuda"
        rows = len(batch) if whole else max(TOKENS_AT_ONCE // (batch.shape[1] - 1), 1)
        parts = zip(batch.split(rows), self.starts.split(rows), strict=True)
        reports = [self._backward(part, starts, len(part) / len(batch)) for part, starts in parts]
        with torch.no_grad():
            if self.config.clip:
                nn.utils.clip_grad_norm_(self.parameters, self.config.clip, foreach=True)
            for optimizer in self.optimizers:
                optimizer.step(self.scale, beta1)
            if self.average:
                self.average.update()
            for parameter in self.parameters:
                parameter.grad = None
        return torch.stack(reports).sum(0)

    def warm_up(self, batch: Tensor) -> None:
        """Get done with what differs on a first step, and leave the state as it was."""
        varies = (
            self.routed or self.config.schedule.kind == "one-cycle"
        )  # in shapes or in constants
        saved = self.save()
        if dist.is_initialized():
            self._step(batch)  # after which gradients are summed in their final order
        elif self.device.type == "cuda" and not varies:
            self._record_graph(batch)
        self.restore(saved)

    def _record_graph(self, batch: Tensor) -> None:
        """Launching a small step's kernels one by one costs more than they do."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._step(batch)  # libraries set themselves up on first use
        with torch.cuda.graph(graph, stream=stream):
            result = self._step(batch)
        self.graph = graph, batch, result

    @torch.no_grad()
    def evaluate(self, windows: Tensor) -> float:
        """The mean loss in nats, without dropout."""
        self.net.eval()
        # A running sum: small results kept in a list would pin the heap under each batch's logits.
        total = torch.zeros((), dtype=torch.float64, device=self.device)
        trained = self.config.batch * (self.config.length or self.net.config.context)
        with self.autocast():
            for batch in windows.to(self.device).split(max(trained // (windows.shape[1] - 1), 1)):
                total -= self.net(batch[:, :-1], targets=batch[:, 1:]).log_probs.sum()
        self.net.train()
        return total.item() / windows[:, 1:].numel()
