"""The four storage types."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rnnverify.support import checks

SHORT_NAMES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}


@cache
def _dtype(name: str) -> np.dtype:
    if name not in SHORT_NAMES:
        raise KeyError(name)
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


class _Types(Mapping[str, np.dtype]):
    """ml_dtypes takes longer to import than Numba, so it waits until bfloat16 is asked for."""

    __getitem__ = staticmethod(_dtype)

    def __iter__(self) -> Iterator[str]:
        return iter(SHORT_NAMES)

    def __len__(self) -> int:
        return len(SHORT_NAMES)


DTYPES = _Types()
_FLOAT32 = DTYPES["float32"]
_SPELLINGS = {
    **{name: name for name in DTYPES},
    **{short: name for name, short in SHORT_NAMES.items()},
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "double": "float64",
    "half": "float16",
}


def dtype_name(value: Any) -> str:
    """The canonical name of a type given as text or as a NumPy or torch type."""
    if isinstance(value, type):
        value = np.dtype(value)
    text = str(value).removeprefix("torch.")
    return _SPELLINGS.get(text.lower()) or checks.choice("dtype", text, DTYPES)


def working_dtype(storage: np.dtype) -> np.dtype:
    """The type that arithmetic on a storage type is done in."""
    return storage if storage.itemsize == 8 else _FLOAT32


def storage_name(dtype: np.dtype) -> str | None:
    """None unless it is one of the four types."""
    name = dtype.type.__name__
    return name if name in SHORT_NAMES and dtype.isnative else None


def float_limits(dtype: np.dtype) -> Any:
    """`np.finfo`, for bfloat16 too."""
    return (import_module("ml_dtypes") if storage_name(dtype) == "bfloat16" else np).finfo(dtype)
