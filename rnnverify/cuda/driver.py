"""The CUDA driver, with its errors as exceptions."""

import os
from functools import cache
from typing import Any

from cuda.bindings import driver as api

from rnnverify.cuda.devices import WITHOUT_GPU, Unavailable

_FORKED = (
    "CUDA was started before this process was forked, and cannot be used in it: "
    'start workers with the "spawn" method'
)


class DriverError(RuntimeError):
    pass


def checked(result: tuple[Any, ...]) -> Any:
    """What a driver call returned, without its status."""
    if result[0]:
        raise DriverError(f"the CUDA driver reports {result[0].name}")
    return result[1] if len(result) == 2 else result[1:]


@cache
def _starting_process() -> int:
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
    return os.getpid()


def is_forked() -> bool:
    return _starting_process() != os.getpid()


def start() -> None:
    """Raises `Unavailable` unless this process can use the driver."""
    if is_forked():
        raise Unavailable(_FORKED)


def attribute(device: Any, name: str) -> int:
    return checked(
        api.cuDeviceGetAttribute(getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
    )
