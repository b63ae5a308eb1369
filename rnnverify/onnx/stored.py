"""The tensors that a model stores: in its own file or beside it, dense or sparse."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from rnnverify.support import checks, memory

onnx = checks.import_extra("onnx", "onnx")


def read_tensor(tensor: Any, path: Path) -> np.ndarray:
    """A TensorProto or SparseTensorProto of the model at `path`."""
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    what = f"tensor {(tensor.values if is_sparse else tensor).name!r} of {path}"
    memory.require_host(what, 8 * math.prod(tensor.dims))
    return _read_sparse(tensor, path, what) if is_sparse else _read_dense(tensor, path, what)


def _read_dense(tensor: Any, path: Path, what: str) -> np.ndarray:
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location")
    if location and not (path.parent / location).exists():
        raise FileNotFoundError(f"{path.parent / location}, the data file of {what}, is missing")
    try:
        if not location:
            return onnx.numpy_helper.to_array(tensor, str(path.absolute().parent))
        data = _data_file(path, location)
        return onnx.numpy_helper.to_array(_with_location(tensor, data.name), str(data.parent))
    except (onnx.checker.ValidationError, ValueError, TypeError, KeyError) as error:
        place = f" from {location}" if location else ""
        raise ValueError(f"{what} cannot be read{place}: {one_line(error)}") from None


def _data_file(path: Path, location: str) -> Path:
    """A model must not make us read other files. Its data is in its folder or, as in a Hugging Face cache,
    both are links into one folder."""
    data = (path.parent / location).resolve()
    if not data.is_relative_to(path.parent.resolve()) and data.parent != path.resolve().parent:
        raise ValueError("that is outside the model's folder; copy the model and its data into one folder")
    return data


def _with_location(tensor: Any, location: str) -> Any:
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    for entry in copy.external_data:
        if entry.key == "location":
            entry.value = location
    return copy


def _read_sparse(tensor: Any, path: Path, what: str) -> np.ndarray:
    """The indices are positions in the flat tensor, or one row of coordinates for each value."""
    values = read_tensor(tensor.values, path)
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if values.size:
            indices = read_tensor(tensor.indices, path)
            if indices.shape not in ((values.size,), (values.size, dense.ndim)):
                raise ValueError(f"it has {values.size} values, and indices of shape {indices.shape}")
            # Unlike indexing, this refuses a negative index.
            shape = dense.shape if indices.ndim == 2 else (dense.size,)
            dense.flat[np.ravel_multi_index(tuple(indices.reshape(values.size, -1).T), shape)] = values
    except (ValueError, TypeError) as error:
        raise ValueError(f"the sparse {what} cannot be read: {one_line(error)}") from None
    return dense


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
