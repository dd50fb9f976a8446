"""Two functions with their derivatives written out, which halves their passes over memory."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class _SquaredRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        positive = x.relu()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.addcmul(grad.new_zeros(()), grad, ctx.saved_tensors[0], value=2)


class _RmsNormalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, eps: float) -> Tensor:
        scale = ((x * x).mean(-1, keepdim=True) + eps).rsqrt()
        y = x * scale
        ctx.save_for_backward(y, scale)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        y, scale = ctx.saved_tensors
        along = (grad * y).mean(-1, keepdim=True)  # stretching x changes nothing
        return torch.addcmul(grad, y, along, value=-1).mul_(scale), None


def squared_relu(x: Tensor) -> Tensor:
    return _SquaredRelu.apply(x) if x.requires_grad else x.relu().square_()


def rms_normalise(x: Tensor, eps: float) -> Tensor:
    if x.is_cpu and x.requires_grad:  # a GPU has a fused kernel
        return _RmsNormalise.apply(x, eps)
    return F.rms_norm(x, x.shape[-1:], eps=eps).to(x.dtype)
