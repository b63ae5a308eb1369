"""A space is where an engine's working arrays live. It moves the caller's arrays in and results out."""

from typing import Any, Protocol

import numpy as np

from rnnverify.arithmetic import working_dtype
from rnnverify.layouts import Batch
from rnnverify.support import memory
from rnnverify.support.arrays import to_numpy


class Space(Protocol):
    def adopt(self, name: str, value: Any, dtype: np.dtype | None) -> Any:
        """The caller's argument as something with a `shape` and a NumPy `dtype`. Lists take `dtype`."""

    def require(self, what: str, nbytes: int) -> None:
        """Raise `TooLarge` unless this many bytes can be allocated."""

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Any: ...

    def rows_in(self, array: Any, batch: Batch) -> Any:
        """Packed rows in the working type."""

    def states_in(self, array: Any, batch: Batch) -> Any:
        """States in rank order and the working type."""

    def vector_in(self, array: Any) -> Any: ...

    def rows_out(self, rows: Any, batch: Batch, dtype: np.dtype, padding: float) -> Any: ...

    def states_out(self, states: Any, batch: Batch, dtype: np.dtype, shape: tuple[int, ...]) -> Any: ...

    def vector_out(self, vector: Any, dtype: np.dtype) -> Any: ...

    def fetch(self, array: Any) -> np.ndarray:
        """A working array's contents on the host. It may share memory with the array."""


class HostSpace:
    """NumPy arrays. Inputs are copied, so the caller may reuse them between passes."""

    def adopt(self, name: str, value: Any, dtype: np.dtype | None) -> np.ndarray:
        array = to_numpy(name, value)
        if isinstance(value, list | tuple) and array.dtype.kind in "iuf":
            return array.astype(np.float64 if dtype is None else dtype)
        return array

    def require(self, what: str, nbytes: int) -> None:
        memory.require_host(what, nbytes)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def rows_in(self, array: np.ndarray, batch: Batch) -> np.ndarray:
        return _working(batch.pack(array), is_private=not batch.is_packed)

    def states_in(self, array: np.ndarray, batch: Batch) -> np.ndarray:
        return _working(batch.sort_states(array.reshape(array.shape[:3])), is_private=not batch.is_sorted)

    def vector_in(self, array: np.ndarray) -> np.ndarray:
        return _working(array.reshape(-1), is_private=False)

    def rows_out(self, rows: np.ndarray, batch: Batch, dtype: np.dtype, padding: float) -> np.ndarray:
        return batch.unpack(self.vector_out(rows, dtype), padding)

    def states_out(
        self, states: np.ndarray, batch: Batch, dtype: np.dtype, shape: tuple[int, ...]
    ) -> np.ndarray:
        return batch.unsort_states(self.vector_out(states, dtype)).reshape(shape)

    def vector_out(self, vector: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if vector.dtype == dtype:
            return vector
        with np.errstate(over="ignore"):
            return vector.astype(dtype)

    def fetch(self, array: np.ndarray) -> np.ndarray:
        return array


def _working(array: np.ndarray, is_private: bool) -> np.ndarray:
    return array.astype(working_dtype(array.dtype), order="C", copy=not is_private)


HOST = HostSpace()
