"""What the GPU and its simulator have in common, and finding the one to use. Nothing here loads CUDA."""

import importlib.util
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np

from rnnverify.cuda.kernels.moves import Move
from rnnverify.cuda.runtime.queues import HostQueue, Memory

_INSTALL = 'pip install "rnnverify[cu13]" (or [cu12], to match the driver)'
WITHOUT_GPU = "rnnverify.cuda.host runs the same kernel on the CPU"
# Blocks for each multiprocessor beyond which threads take several elements each.
_WAVES = 32


class Unavailable(RuntimeError):
    """The CUDA engine cannot run here."""


class Properties(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # The most for one block.
    float64_slowdown: int
    registers: int  # Of a multiprocessor.
    clusters: tuple[int, ...]  # How many run at once, for each size from 2 up.
    has_mailbox: bool  # Whether any blocks can wait for each other through global memory.
    warp: int
    threads: int  # Of a block, where the number is free.


class Launch(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int = 0
    together: bool = False  # Blocks wait for each other, so all must be running at once.
    cluster: int = 1


class Device(Protocol):
    index: int
    name: str
    where: str  # For the path in reports; empty on a real GPU.
    properties: Properties

    def allocate(self, nbytes: int, stream: int) -> Memory: ...

    def require(self, what: str, nbytes: int, cached_bytes: Callable[[], int]) -> None:
        """`cached_bytes` gives the memory that the caller's allocator holds but does not use."""

    def wait_for(self, stream: int) -> None: ...

    def queue(self, library: Any) -> "DeviceQueue": ...


class DeviceQueue(HostQueue):
    """A queue on the stream of an array library, whose allocator gives it memory."""

    def __init__(self, library: Any) -> None:
        super().__init__()
        self._library, self._device, self.where = library, library.device, library.device.where

    def require(self, what: str, nbytes: int) -> None:
        self._device.require(what, nbytes, self._library.cached_bytes)

    def allocate(self, nbytes: int) -> Memory:
        return self._library.allocate(nbytes)

    def launch(self, shape: Launch, kernel: Any, *arguments: Any) -> None:
        raise NotImplementedError

    def launch_over(self, count: int, kernel: Any, *arguments: Any) -> None:
        """Launches a kernel whose threads stride over `count` elements."""
        if count:
            properties = self._device.properties
            blocks = min(-(-count // properties.threads), _WAVES * properties.multiprocessors)
            self.launch(Launch(blocks, properties.threads), kernel, *arguments)

    def run_general(self, name: str, working: np.dtype, table: int, count: int) -> None:
        self.launch(Launch(count, self._device.properties.threads), _entries().general(name, working), table)

    def move(self, working: np.dtype, move: Move) -> None:
        self.launch_over(move.lines * move.batch * move.width, _entries().moving(working), move)


@cache
def _entries() -> Any:
    """Not imported above, since it loads the CUDA packages."""
    return importlib.import_module("rnnverify.cuda.kernels.entries")


@cache
def _backend() -> Any:
    if importlib.util.find_spec("numba_cuda") is None:
        raise Unavailable(f"rnnverify.cuda needs numba-cuda: {_INSTALL}; {WITHOUT_GPU}")
    try:
        return importlib.import_module(
            "rnnverify.cuda.runtime." + ("simulator" if numba.config.ENABLE_CUDASIM else "gpu")
        )
    except ImportError as error:
        raise Unavailable(f"rnnverify.cuda needs {error.name}: {_INSTALL}; {WITHOUT_GPU}") from error


def get_device(index: int | None = None) -> Device:
    """By default, the thread's current GPU."""
    return _backend().get_device(index)


def device_holding(address: int) -> Device:
    """An empty array may have the address 0, which counts as the thread's current GPU."""
    return get_device(_backend().index_holding(address) if address else None)


def device_count() -> int:
    """The GPUs that the engine can use: 0 without the CUDA packages, without a driver, or after a fork."""
    try:
        return _backend().device_count()
    except Unavailable:
        return 0


def is_available() -> bool:
    return device_count() > 0


def device_name() -> str:
    return get_device().name
