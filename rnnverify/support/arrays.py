"""Other libraries' arrays as NumPy arrays."""

import sys
from importlib import import_module
from typing import Any

import numpy as np


def to_numpy(name: str, value: Any) -> np.ndarray:
    """A list, or a NumPy, torch, CuPy, JAX or Numba array, on the host. It may share memory with `value`."""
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
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind == "O" and not array.ndim:
        raise TypeError(f"{name} must be an array; got {type(value).__name__}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
