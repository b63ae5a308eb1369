"""The four storage types."""

from typing import Any

import ml_dtypes
import numpy as np

from rnnverify import checks

DTYPES: dict[str, np.dtype] = {
    "float64": np.dtype(np.float64),
    "float32": np.dtype(np.float32),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
}
SHORT_NAMES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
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
    return storage if storage.itemsize == 8 else DTYPES["float32"]
