"""Faster forms of plain functions. Each gives what its docstring says, so a reader can skip this.

Writing out a derivative halves the passes over memory, which are most of a small layer's time.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

QUERY_BLOCK = 256
OUTPUT_BLOCK = 2048
_MKL_IS_SLOWER = torch.backends.mkl.is_available() and torch.cpu.get_capabilities().get("avx512_f")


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
    """`x.relu() ** 2`."""
    return _SquaredRelu.apply(x) if x.requires_grad else x.relu().square_()


def rms_normalise(x: Tensor, eps: float) -> Tensor:
    """`F.rms_norm` over the last axis."""
    if x.is_cpu and x.requires_grad:  # a GPU has a fused kernel
        return _RmsNormalise.apply(x, eps)
    return F.rms_norm(x, x.shape[-1:], eps=eps).to(x.dtype)


def _in_blocks(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`. MKL takes half as long again to write a large vocabulary's logits at once."""
    rows = x.reshape(-1, x.shape[-1])
    product = x.new_empty(len(rows), len(weight))
    for block, out in zip(weight.split(OUTPUT_BLOCK), product.split(OUTPUT_BLOCK, 1), strict=True):
        torch.mm(rows, block.T, out=out)
    return product.view(*x.shape[:-1], -1)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster of the CPU's two matrix libraries.

    Torch sends fp32 products to MKL, which does without AVX-512 on AMD processors, and
    convolutions to oneDNN, which uses it. A 1x1 convolution is the same product.
    """
    if weight.dtype == torch.bfloat16:
        return F.linear(x.to(weight.dtype), weight, bias)
    in_mkl = x.is_cpu and not torch.is_autocast_enabled("cpu")
    if x.numel() < 1 << 15 or not in_mkl:
        return F.linear(x, weight, bias)
    if not _MKL_IS_SLOWER:
        is_wide = len(weight) > 8 * OUTPUT_BLOCK and bias is None
        by_blocks = is_wide and torch.is_inference_mode_enabled()
        return _in_blocks(x, weight) if by_blocks else F.linear(x, weight, bias)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    # Dilating a 1x1 kernel changes nothing, but without it a single thread stays with MKL.
    product = F.conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def as_multiplied(x: Tensor) -> Tensor:
    """`x` in the precision that a matrix product would round it to."""
    device = x.device.type
    return x.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else x


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, dropout: float
) -> Tensor:
    """`F.scaled_dot_product_attention` for the last positions: one or all, unless `bias` masks.

    On a CPU, torch's fused kernel is several times slower in bf16 than two plain products.
    """
    queries = q.shape[2]
    if not (q.is_cpu and q.dtype == torch.bfloat16):
        causal = bias is None and queries > 1
        return F.scaled_dot_product_attention(q, k, v, bias, dropout, is_causal=causal)
    if bias is None:
        bias = q.new_full((queries, queries), -torch.inf).triu(1)
    # A block of queries skips the keys that follow it, which saves up to half of the work.
    q, keys, blocks = q * q.shape[-1] ** -0.5, k.shape[2] - queries, []
    for block, mask in zip(q.split(QUERY_BLOCK, 2), bias.split(QUERY_BLOCK, -2), strict=True):
        keys += block.shape[2]
        weights = (block @ k[:, :, :keys].mT).add_(mask[..., :keys]).softmax(-1)
        blocks.append(F.dropout(weights, dropout) @ v[:, :, :keys])
    return torch.cat(blocks, 2) if len(blocks) > 1 else blocks[0]


def padded_groups(groups: list[Tensor], tokens: int, filler: int) -> list[Tensor]:
    """Each group lengthened to a round size, since the CPU compiles a kernel for each new shape."""
    multiple = max(16, tokens // 1024 * 16) if tokens >= 256 else 1
    return [F.pad(group, (0, -len(group) % multiple), value=filler) for group in groups]
