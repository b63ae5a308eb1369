"""Reading the device arrays of any library, through DLPack or the CUDA array interface."""

import math
from typing import Any

import numpy as np

from rnnverify.cuda.runtime.devices import device_holding
from rnnverify.cuda.runtime.libraries import DeviceArray, Library, contiguous_strides
from rnnverify.support import memory

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
# DLPack's number for the default stream, on which the copy is made.
_DEFAULT_STREAM = 1


def _offers_dlpack(value: Any) -> bool:
    place = getattr(value, "__dlpack_device__", None)
    return place is not None and place()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)


def is_device_array(value: Any) -> bool:
    return _offers_dlpack(value) or hasattr(value, "__cuda_array_interface__")


def _from_dlpack(value: Any) -> DeviceArray:
    from cuda.core.utils import StridedMemoryView

    view = StridedMemoryView.from_dlpack(value, _DEFAULT_STREAM)
    strides = view.strides and tuple(size * view.dtype.itemsize for size in view.strides)
    return DeviceArray(view.ptr, view.shape, view.dtype, view, strides)


def _from_interface(name: str, value: Any) -> DeviceArray:
    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(f"{name} must be an array without a mask")
    address, dtype = interface["data"][0], np.dtype(interface["typestr"])
    if interface.get("stream") is not None:
        device_holding(address).wait_for(interface["stream"])
    return DeviceArray(address, tuple(interface["shape"]), dtype, value, interface.get("strides"))


def to_host(name: str, value: Any) -> np.ndarray:
    """A copy of a device array, once the work that fills it is done."""
    array = _from_dlpack(value) if _offers_dlpack(value) else _from_interface(name, value)
    if not math.prod(array.shape):
        return np.empty(array.shape, array.dtype)
    strides = array.strides or contiguous_strides(array.shape, array.dtype)
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    nbytes = sum(map(abs, reaches)) + array.dtype.itemsize
    memory.require_host(f"the copy of {name} from the GPU", nbytes)
    with Library(device_holding(array.address)).queue() as queue:
        span = queue.read(array.address - before, np.empty(nbytes, np.uint8))
    return np.ndarray(array.shape, array.dtype, span, before, strides)
