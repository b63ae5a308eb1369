"""The array libraries that callers use: whose stream and allocator a call takes, and what it returns."""

import math
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rnnverify.arithmetic import DTYPES
from rnnverify.cuda.runtime.devices import Device, DeviceQueue, device_holding, get_device
from rnnverify.cuda.runtime.queues import Memory

_BYTE = np.dtype(np.uint8)


@dataclass(slots=True)
class DeviceArray:
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    owner: Any  # Keeps the memory allocated.
    strides: tuple[int, ...] | None = None  # In bytes; None when contiguous.


def contiguous_strides(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))


class Library:
    """Memory from the engine's own pool, on the default stream. It serves callers with NumPy arrays."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def stream(self) -> int:
        return 0

    def queue(self) -> DeviceQueue:
        return self.device.queue(self)

    def cached_bytes(self) -> int:
        return 0

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        address, owner = self.device.allocate(math.prod(shape) * dtype.itemsize, self.stream())
        return DeviceArray(address, shape, dtype, owner)

    def allocate(self, nbytes: int) -> Memory:
        array = self.empty((nbytes,), _BYTE)
        return Memory(array.address, array.owner)


class DeviceLibrary(Library):
    """A library with arrays of its own on the device."""

    kind: str

    def view(self, value: Any) -> DeviceArray | None:
        """None unless the value is one of this library's arrays, on this device."""
        raise NotImplementedError

    def export(self, array: DeviceArray, shape: tuple[int, ...]) -> Any:
        """An array that `empty` gave, as one of the library's own."""
        raise NotImplementedError


class Torch(DeviceLibrary):
    def __init__(self, place: Any) -> None:
        self._torch, self._place, self._index = sys.modules["torch"], place, place.index
        self.kind = f"a torch tensor on cuda:{self._index}"
        super().__init__(get_device(self._index))

    def stream(self) -> int:
        # What torch's own compiled code calls. The public `current_stream` takes longer than a launch.
        return self._torch._C._cuda_getCurrentRawStream(self._index)

    def cached_bytes(self) -> int:
        return self._torch.cuda.memory_reserved(self._index) - self._torch.cuda.memory_allocated(self._index)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        tensor = self._torch.empty(shape, dtype=_torch_type(dtype), device=self._place)
        return DeviceArray(tensor.data_ptr(), shape, dtype, tensor)

    def view(self, value: Any) -> DeviceArray | None:
        if not isinstance(value, self._torch.Tensor) or value.device != self._place:
            return None
        tensor = value.resolve_neg() if value.is_neg() else value
        strides = (
            None if tensor.is_contiguous() else tuple(size * tensor.itemsize for size in tensor.stride())
        )
        return DeviceArray(tensor.data_ptr(), tuple(tensor.shape), _numpy_type(tensor.dtype), tensor, strides)

    def export(self, array: DeviceArray, shape: tuple[int, ...]) -> Any:
        return array.owner if array.shape == shape else array.owner.view(shape)


_torch_library = cache(Torch)


@cache
def _torch_type(dtype: np.dtype) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


@cache
def _numpy_type(dtype: Any) -> Any:
    """Types that the engine does not take matter only to the message that refuses them."""
    name = str(dtype).removeprefix("torch.")
    return DTYPES[name] if name in DTYPES else np.dtype(name if name in np.sctypeDict else object)


class CuPy(DeviceLibrary):
    def __init__(self, x: Any) -> None:
        self._cupy, self._place = sys.modules["cupy"], x.device
        self.kind = f"a CuPy array on device {self._place.id}"
        super().__init__(get_device(self._place.id))

    def stream(self) -> int:
        return self._cupy.cuda.get_current_stream(self._place.id).ptr

    def cached_bytes(self) -> int:
        with self._cupy.cuda.Device(self._place.id):
            return self._cupy.get_default_memory_pool().free_bytes()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        with self._cupy.cuda.Device(self._place.id):
            array = self._cupy.empty(shape, dtype)
        return DeviceArray(array.data.ptr, shape, dtype, array)

    def view(self, value: Any) -> DeviceArray | None:
        if not isinstance(value, self._cupy.ndarray) or value.device != self._place:
            return None
        strides = None if value.flags.c_contiguous else value.strides
        return DeviceArray(value.data.ptr, value.shape, value.dtype, value, strides)

    def export(self, array: DeviceArray, shape: tuple[int, ...]) -> Any:
        return array.owner.reshape(shape)


class Numba(DeviceLibrary):
    """Numba has no current stream, so the call takes that of x."""

    def __init__(self, x: Any) -> None:
        self._cuda, self._stream = sys.modules["numba.cuda"], x.stream
        super().__init__(device_holding(x.__cuda_array_interface__["data"][0]))
        self.kind = f"a Numba device array on device {self.device.index}"

    def stream(self) -> int:
        return int(self._stream)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        array = super().empty(shape, dtype)
        # The memory is freed on the stream, so the stream must outlive it.
        array.owner.needs = self._stream
        return array

    def view(self, value: Any) -> DeviceArray | None:
        if not _is_numba_array(value):
            return None
        interface = value.__cuda_array_interface__
        if value.size and device_holding(interface["data"][0]) is not self.device:
            return None
        if int(value.stream) != self.stream():
            self.device.wait_for(int(value.stream))
        strides = None if value.is_c_contiguous() else value.strides
        return DeviceArray(interface["data"][0], value.shape, value.dtype, value, strides)

    def export(self, array: DeviceArray, shape: tuple[int, ...]) -> Any:
        interface = {"version": 3, "shape": shape, "typestr": array.dtype.str, "data": (array.address, False)}
        with self._cuda.gpus[self.device.index]:
            result = self._cuda.from_cuda_array_interface(interface, owner=array.owner)
        result.stream = self._stream
        return result


def _is_numba_array(value: Any) -> bool:
    return type(value).__module__.startswith("numba.cuda.") and hasattr(value, "__cuda_array_interface__")


def library_for(x: Any) -> DeviceLibrary | None:
    """None unless x is an array of torch, CuPy or Numba on a GPU."""
    if type(x) is np.ndarray:
        return None
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(x, torch.Tensor):
        return _torch_library(x.device) if x.is_cuda else None
    if cupy is not None and isinstance(x, cupy.ndarray):
        return CuPy(x)
    return Numba(x) if _is_numba_array(x) else None
