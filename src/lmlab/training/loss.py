"""What our networks minimise."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lmlab.nets.network import Output
from lmlab.training.loop import Batch
from lmlab.training.settings import TrainConfig


@dataclass(frozen=True)
class NetworkLoss:
    config: TrainConfig
    dtype: torch.dtype  # of the matrix products

    def __call__(self, net: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        """The metrics are the loss, then each expert layer's dropped share and its load."""
        tokens, in_bf16 = batch.tokens, self.dtype == torch.bfloat16
        with torch.autocast(tokens.device.type, torch.bfloat16, in_bf16, cache_enabled=False):
            output: Output = net(tokens[:, :-1], targets=tokens[:, 1:], starts=batch.starts)
        objective = loss = -output.log_probs.mean()
        if self.config.own_loss:  # or the softmax learns only what the counts leave it
            objective = loss.lerp(-output.own_log_probs.mean(), self.config.own_loss)
        objective = objective + sum(routing.penalty for routing in output.routings)
        if self.config.z_loss:
            objective = objective + self.config.z_loss * output.logits.logsumexp(-1).square().mean()
        metrics = [loss[None]]
        for routing in output.routings:
            metrics += [loss.new_tensor([routing.dropped]), routing.load]
        return objective, torch.cat(metrics)
