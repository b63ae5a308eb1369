"""Copying an array to the host through DLPack or the CUDA array interface.

`np.from_dlpack` would not do: it takes neither bfloat16 nor a GPU's memory.
"""

import ctypes
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from rnnverify.support import checks

# DLPack's numbers for devices. CUDA and ROCm also have page-locked host memory.
_CPU = 1
_HOST_DEVICES, _CUDA_DEVICES = (_CPU, 3, 11), (2, 13)
_TYPE_NAMES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
# For each name of a capsule, the bytes that come before its tensor.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def from_dlpack(value: Any) -> np.ndarray:
    capsule = _export(value)  # It keeps the memory until this function returns.
    name = _capsule_name(capsule)
    tensor = _DLTensor.from_address(_capsule_address(capsule, name) + _TENSOR_OFFSETS[name])
    if tensor.device_type not in _HOST_DEVICES + _CUDA_DEVICES:
        raise TypeError(f"it is on DLPack's device type {tensor.device_type}; copy it to the host")
    dtype = _dlpack_type(tensor)
    strides = [size * dtype.itemsize for size in tensor.strides[: tensor.ndim]] if tensor.strides else None
    copy = ctypes.memmove if tensor.device_type in _HOST_DEVICES else _copy_from_gpu
    return _copied(copy, tensor.data + tensor.byte_offset, tensor.shape[: tensor.ndim], dtype, strides)


def _export(value: Any) -> Any:
    """DLPack's handshake. Memory that cannot be read from here is for its owner to copy."""
    is_readable = value.__dlpack_device__()[0] in _HOST_DEVICES + _CUDA_DEVICES
    try:
        return value.__dlpack__(max_version=(1, 0), dl_device=None if is_readable else (_CPU, 0))
    except TypeError:  # Before version 1 there were no such keywords.
        return value.__dlpack__()


def _dlpack_type(tensor: _DLTensor) -> np.dtype:
    if tensor.type_code not in _TYPE_NAMES or tensor.lanes != 1:
        raise TypeError(f"DLPack's type {tensor.type_code}, in {tensor.lanes} lanes, is not supported")
    name = _TYPE_NAMES[tensor.type_code].format(tensor.bits)
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def from_cuda_array_interface(value: Any) -> np.ndarray:
    interface = value.__cuda_array_interface__
    dtype = np.dtype(interface["typestr"])
    if dtype == "V2":  # The interface has no code for bfloat16, so libraries call it two plain bytes.
        dtype = np.dtype(import_module("ml_dtypes").bfloat16)

    def copy(target: int, source: int, size: int) -> None:
        _copy_from_gpu(target, source, size, interface.get("stream"))

    return _copied(copy, interface["data"][0], interface["shape"], dtype, interface.get("strides"))


def _copied(
    copy: Callable[[int, int, int], Any], address: int, shape: Sequence[int], dtype: np.dtype,
    strides: Sequence[int] | None,
) -> np.ndarray:  # fmt: skip
    """Copies all the bytes from the lowest element to the highest, in one piece."""
    array = np.empty(shape, dtype)
    if not array.size:
        return array
    strides = array.strides if strides is None else strides
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    before, after = -sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    span = np.empty(before + after + dtype.itemsize, np.uint8)
    copy(span.ctypes.data, address - before, span.size)
    array[...] = np.ndarray(shape, dtype, span, before, strides)
    return array


def _copy_from_gpu(target: int, source: int, size: int, stream: int | None = None) -> None:
    """After the work that is queued on `stream`, or else on the whole device."""
    cuda = checks.import_extra("cuda.bindings.runtime", "cu13")
    (status,) = cuda.cudaStreamSynchronize(stream) if stream else cuda.cudaDeviceSynchronize()
    if not status:
        (status,) = cuda.cudaMemcpy(target, source, size, cuda.cudaMemcpyKind.cudaMemcpyDefault)
    if status:
        raise RuntimeError(f"CUDA reports {status.name} while an array is copied to the host")
