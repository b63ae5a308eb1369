"""Working arrays on the device, for callers whose arrays are on the host or there already."""

import math
import struct
from functools import lru_cache
from typing import Any, cast

import numpy as np

from rnnverify.arithmetic import working_dtype
from rnnverify.cuda.kernels.halves import storage_code
from rnnverify.cuda.kernels.moves import Move
from rnnverify.cuda.packing import sequence_table
from rnnverify.cuda.runtime import protocols
from rnnverify.cuda.runtime.devices import get_device
from rnnverify.cuda.runtime.libraries import (
    DeviceArray,
    DeviceLibrary,
    Library,
    contiguous_strides,
    library_for,
)
from rnnverify.engine import HOST, Problem, Space
from rnnverify.layouts import Batch
from rnnverify.support import memory


class _OnDevice:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.empty = library.empty

    def require(self, what: str, nbytes: int) -> None:
        self.library.device.require(what, nbytes, self.library.cached_bytes)

    def fetch(self, array: DeviceArray) -> np.ndarray:
        memory.require_host("this copy from the GPU", math.prod(array.shape) * array.dtype.itemsize)
        with self.library.queue() as queue:
            return queue.read(array.address, np.empty(array.shape, array.dtype))


class UploadSpace(_OnDevice):
    """NumPy arrays out, and in whatever can become one. Layouts and types are converted on the host."""

    def adopt(self, name: str, value: Any, dtype: np.dtype | None) -> np.ndarray:
        if library_for(value) is None and protocols.is_device_array(value):
            value = protocols.to_host(name, value)
        return HOST.adopt(name, value, dtype)

    def upload(self, array: np.ndarray) -> DeviceArray:
        copy = self.empty(array.shape, array.dtype)
        with self.library.queue() as queue:
            queue.write(copy.address, array)
        return copy

    def rows_in(self, array: np.ndarray, batch: Batch) -> DeviceArray:
        return self.upload(HOST.rows_in(array, batch))

    def states_in(self, array: np.ndarray, batch: Batch) -> DeviceArray:
        return self.upload(HOST.states_in(array, batch))

    def vector_in(self, array: np.ndarray) -> DeviceArray:
        return self.upload(HOST.vector_in(array))

    def rows_out(self, rows: DeviceArray, batch: Batch, dtype: np.dtype, padding: float) -> np.ndarray:
        return HOST.rows_out(self.fetch(rows), batch, dtype, padding)

    def states_out(
        self, states: DeviceArray, batch: Batch, dtype: np.dtype, shape: tuple[int, ...]
    ) -> np.ndarray:
        return HOST.states_out(self.fetch(states), batch, dtype, shape)

    def vector_out(self, vector: DeviceArray, dtype: np.dtype) -> np.ndarray:
        return HOST.vector_out(self.fetch(vector), dtype)


@lru_cache(maxsize=256)
def _geometry(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, dtype: np.dtype, axes: str
) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The sizes and the strides of a caller's array, along the three axes of a `Move`."""
    shape, strides = shape[:3], (strides or contiguous_strides(shape, dtype))[:3]
    if axes == "packed":  # One sequence of rows. A vector is one row.
        return ((1, *shape)[-2], 1, shape[-1]), ((0, *strides)[-2], 0, strides[-1])
    line, sequence = (1, 0) if axes == "batch_major" else (0, 1)
    return (shape[line], shape[sequence], shape[2]), (strides[line], strides[sequence], strides[2])


class DeviceSpace(_OnDevice):
    """A library's device arrays in and out. An array that already has the working form is used in place."""

    library: DeviceLibrary

    def adopt(self, name: str, value: Any, dtype: np.dtype | None) -> DeviceArray:
        array = self.library.view(value)
        if array is None:
            place = getattr(value, "device", None)
            found = type(value).__name__ + (f" on {place}" if place is not None else "")
            raise TypeError(f"{name} must be {self.library.kind}, like x; got {found}")
        if math.gcd(array.address, *array.strides or ()) % array.dtype.itemsize:
            raise ValueError(
                f"{name} must be aligned to the size of its elements, {array.dtype.itemsize} bytes"
            )
        return array

    def rows_in(self, array: DeviceArray, batch: Batch) -> DeviceArray:
        return self._bring_in(array, (batch.rows, array.shape[-1]), batch, batch.layout, batch.is_packed)

    def states_in(self, array: DeviceArray, batch: Batch) -> DeviceArray:
        return self._bring_in(array, array.shape[:3], batch, "states", batch.is_sorted)

    def vector_in(self, array: DeviceArray) -> DeviceArray:
        return self._bring_in(array, (math.prod(array.shape),), None, "packed", True)

    def rows_out(self, rows: DeviceArray, batch: Batch, dtype: np.dtype, padding: float) -> Any:
        return self._hand_out(
            rows, batch.shape(rows.shape[-1]), dtype, batch, batch.layout, batch.is_packed, padding
        )

    def states_out(self, states: DeviceArray, batch: Batch, dtype: np.dtype, shape: tuple[int, ...]) -> Any:
        return self._hand_out(states, shape, dtype, batch, "states", batch.is_sorted)

    def vector_out(self, vector: DeviceArray, dtype: np.dtype) -> Any:
        return self._hand_out(vector, vector.shape, dtype, None, "packed", True)

    def _bring_in(
        self, array: DeviceArray, shape: tuple[int, ...], batch: Batch | None, axes: str, in_order: bool
    ) -> DeviceArray:
        dtype = working_dtype(array.dtype)
        if in_order and array.strides is None and array.dtype == dtype:
            return DeviceArray(array.address, shape, dtype, array.owner)
        working = self.empty(shape, dtype)
        self._move(True, working, array, batch, axes, 0.0)
        return working

    def _hand_out(
        self,
        working: DeviceArray,
        shape: tuple[int, ...],
        dtype: np.dtype,
        batch: Batch | None,
        axes: str,
        in_order: bool,
        padding: float = 0.0,
    ) -> Any:
        if in_order and working.dtype == dtype:
            return self.library.export(working, shape)
        array = self.empty(shape, dtype)
        self._move(False, working, array, batch, axes, padding)
        return self.library.export(array, shape)

    def _move(
        self,
        inward: bool,
        working: DeviceArray,
        caller: DeviceArray,
        batch: Batch | None,
        axes: str,
        padding: float,
    ) -> None:
        """`axes` is the layout of the caller's array, or "states"."""
        sizes, strides = _geometry(caller.shape, caller.strides, caller.dtype, axes)
        (marker,) = struct.unpack("q", struct.pack("d", padding))
        with self.library.queue() as queue:
            table = 0 if axes == "packed" else queue.constant(sequence_table, (batch,))
            move = Move(
                inward,
                working.address,
                caller.address,
                storage_code(caller.dtype),
                *sizes,
                *strides,
                sequences=table,
                lines_are_steps=axes not in ("packed", "states"),
                padding=marker,
            )
            queue.move(working.dtype, move)


def space_for(x: Any) -> Space:
    library = library_for(x)
    return UploadSpace(Library(get_device())) if library is None else DeviceSpace(library)


def library_of(problem: Problem) -> Library:
    """That of a problem on a device."""
    return cast(_OnDevice, problem.space).library
