"""torch's devices, and NumPy arrays on them with their strides kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rnnverify.arithmetic import storage_name


def checked_device(device: Any, name: str | None = None) -> Any:
    """`name` is that of the candidate which needs it."""
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device must be one that torch knows; got {device!r}") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"{name or 'device cuda'} needs a GPU, and torch {torch.__version__} finds none")
    return device


def detail_of(device: Any, allows_tf32: bool) -> str:
    if device.type != "cuda":
        return f"torch {torch.__version__}, {device}"
    return f"torch {torch.__version__}, {torch.cuda.get_device_name(device)}, TF32 {'on' if allows_tf32 else 'off'}"


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    cudnn, matmul = torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    torch.backends.cudnn.allow_tf32 = allowed
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = cudnn
        torch.set_float32_matmul_precision(matmul)


def host_tensor(array: np.ndarray) -> Any:
    """A tensor on the array's own memory, with its strides."""
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if storage_name(array.dtype) == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def memory_of(tensor: Any) -> Any:
    """All that a tensor spans, its gaps too."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span if tensor.numel() else 0,), (1,))


def on_device(host: Any, device: Any) -> Any:
    if host.is_contiguous():
        return host.to(device)
    # `to` would close the gaps.
    return memory_of(host).to(device).as_strided(host.shape, host.stride())
