"""torch's devices, and NumPy arrays on them with their strides kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rnnverify.arithmetic import storage_name
from rnnverify.support.machine import take_share


def checked_device(device: Any, name: str | None = None) -> Any:
    """`name` is that of the candidate which needs it."""
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device must be one that torch knows; got {device!r}") from error
    take_share()  # Even asking for a GPU fixes which ones this process sees.
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"{name or 'device cuda'} needs a GPU, and torch {torch.__version__} finds none")
    return device


def detail_of(device: Any, allows_tf32: bool) -> str:
    if device.type != "cuda":
        return f"torch {torch.__version__}, {device}"
    gpu = torch.cuda.get_device_name(device)
    return f"torch {torch.__version__}, {gpu}, TF32 {'on' if allows_tf32 else 'off'}"


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Sets torch's old switches and its `fp32_precision` alike, since torch raises where they disagree."""
    cudnn, precisions = torch.backends.cudnn, _own_precisions()
    _set_precisions(dict.fromkeys(precisions, "ieee"))
    old_matmul = torch.get_float32_matmul_precision()
    try:
        old_cudnn = cudnn.allow_tf32
    except RuntimeError:  # It disagrees with "ieee".
        old_cudnn = True
    try:
        cudnn.allow_tf32 = allowed
        torch.set_float32_matmul_precision("high" if allowed else "highest")
        _set_precisions(dict.fromkeys(precisions, "tf32" if allowed else "ieee"))
        yield
    finally:
        cudnn.allow_tf32 = old_cudnn
        torch.set_float32_matmul_precision(old_matmul)
        _set_precisions(precisions)


def _own_precisions() -> dict[Any, str]:
    """Of each operation that the old switches also set: "none" if it follows a wider setting.

    torch has them from 2.9 on.
    """
    backends = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return {}
    operations = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul)
    shown, wider = [each.fp32_precision for each in operations], {}
    for parent in (backends, backends.cudnn):
        wider[parent], parent.fp32_precision = parent.fp32_precision, "none"
    own = {
        each: was if each.fp32_precision == was else "none"
        for each, was in zip(operations, shown, strict=True)
    }
    _set_precisions(wider)
    return own


def _set_precisions(precisions: dict[Any, str]) -> None:
    for owner, precision in precisions.items():
        owner.fp32_precision = precision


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
