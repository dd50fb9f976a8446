"""Choosing a device and a precision, and getting speed and repeatability out of them."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from lmlab.core.errors import LabError
from lmlab.core.params import Runtime


@cache
def _has_gpu() -> bool:
    """Whether there is one that this build of torch has kernels for."""
    if not torch.cuda.is_available():
        return False
    built = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()]  # as in sm_75
    major, minor = torch.cuda.get_device_capability()
    return bool(torch.version.hip) or 10 * major + minor >= min(built, default=0)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use so many, and then leave the caller's count as it was."""
    if (before := torch.get_num_threads()) == count:  # setting it drops oneDNN's compiled kernels
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def prepare(runtime: Runtime) -> torch.device:
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every large tensor is mapped afresh, and page faults take a fifth of a step.
        trim_threshold, max_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(max_mappings, 0)
    if runtime.device == "cuda" and not _has_gpu():
        raise LabError("runtime.device is cuda, but torch finds no CUDA device that it supports")
    if runtime.device == "cpu" or not _has_gpu():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.allow_tf32 = False  # or an LSTM's fp32 would have 10 bits
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    return device


def training_dtype(runtime: Runtime, device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it; emulated, it is slower than fp32."""
    if runtime.precision != "auto":
        native = runtime.precision == "bf16"
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # oneDNN does the products, and may have been told to use less than the processor has.
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        native = native and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def arithmetic(runtime: Runtime) -> dict[str, str]:
    """What `runtime` comes to on this machine."""
    device = prepare(runtime)
    precision = "bf16" if training_dtype(runtime, device) == torch.bfloat16 else "fp32"
    return {"device": device.type, "precision": precision, "torch": str(torch.__version__)}
