"""Other libraries' arrays as NumPy arrays."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from rnnverify.support import array_protocols


def to_numpy(name: str, value: Any) -> np.ndarray:
    """A list, or any library's array, on the host. It may share memory with `value`."""
    if type(value) is np.ndarray and value.dtype.isnative:
        return value
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        if value.dtype == torch.bfloat16:
            return value.view(torch.int16).numpy().view(import_module("ml_dtypes").bfloat16)
        return value.numpy(force=True)
    if hasattr(value, "copy_to_host"):
        return value.copy_to_host()
    if type(value).__module__.startswith("cupy"):
        return value.get()
    try:
        array = _by_protocol(value)
    except (TypeError, ValueError, BufferError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind == "O" and not array.ndim:
        raise TypeError(f"{name} must be an array; got {type(value).__name__}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _by_protocol(value: Any) -> np.ndarray:
    if hasattr(value, "__array__"):
        try:
            return np.asarray(value)
        except TypeError:  # Many GPU libraries define it only to forbid a copy that was not asked for.
            if not (hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")):
                raise
    if hasattr(value, "__dlpack__"):
        return array_protocols.from_dlpack(value)
    if hasattr(value, "__cuda_array_interface__"):
        return array_protocols.from_cuda_array_interface(value)
    return np.asarray(value)
