"""The CUDA driver, with its errors as exceptions."""

import os
import struct
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver as api

from rnnverify.cuda.runtime.devices import WITHOUT_GPU, Unavailable

_FORKED = (
    "CUDA was started before this process was forked, and cannot be used in it: "
    'start workers with the "spawn" method'
)
_MAX_PARAMETERS = 128
is_forked = False


class DriverError(RuntimeError):
    pass


def checked(result: tuple[Any, ...]) -> Any:
    """What a driver call returned, without its status."""
    if result[0]:
        raise DriverError(f"the CUDA driver reports {result[0].name}")
    return result[1] if len(result) == 2 else result[1:]


@cache
def _initialise() -> None:
    try:
        (status,) = api.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise Unavailable(
            f"rnnverify.cuda needs an NVIDIA GPU, and found no driver; {WITHOUT_GPU}"
        ) from error
    if status == api.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise Unavailable(_FORKED)
    if status:
        raise Unavailable(
            f"rnnverify.cuda needs an NVIDIA GPU, and the driver reports {status.name}; {WITHOUT_GPU}"
        )
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def _note_fork() -> None:
    global is_forked
    is_forked = True


def start() -> None:
    """Raises `Unavailable` unless this process can use the driver."""
    _initialise()
    if is_forked:
        raise Unavailable(_FORKED)


def attribute(device: Any, name: str) -> int:
    return checked(
        api.cuDeviceGetAttribute(getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
    )


@cache
def _packer(count: int) -> Callable[..., None]:
    return struct.Struct(f"{count}q").pack_into


class _Parameters(threading.local):
    """A launch's arguments, and the list of pointers to them that the driver takes."""

    def __init__(self) -> None:
        self._values = np.zeros(_MAX_PARAMETERS, np.int64)
        self._pointers = self._values.ctypes.data + 8 * np.arange(_MAX_PARAMETERS)
        self._address = self._pointers.ctypes.data

    def load(self, *arguments: Any) -> int:
        """Arguments are whole numbers or tuples of them. Gives the address of the list."""
        numbers: list[int] = []
        for argument in arguments:
            numbers += argument if isinstance(argument, tuple) else (argument,)
        _packer(len(numbers))(self._values, 0, *numbers)
        return self._address


PARAMETERS = _Parameters()
