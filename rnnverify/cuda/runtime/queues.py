"""A queue takes memory operations and launches, in order. This one is the host's."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from rnnverify.cuda.kernels import general
from rnnverify.support import memory
from rnnverify.support.compiling import host_entry

# A NaN in every floating-point type, and no valid mask byte.
POISON = 0xFF


class Memory(NamedTuple):
    """`owner` keeps the memory allocated."""

    address: int
    owner: Any


def addresses_of(*arrays: Any) -> list[int]:
    """Of working arrays, on the host or on a device; 0 for None."""
    return [
        0 if array is None else array.ctypes.data if type(array) is np.ndarray else array.address
        for array in arrays
    ]


@cache
def _host_kernel(name: str, working: np.dtype) -> Any:
    return host_entry(general.on_host(name), name + working.char)


class HostQueue:
    """Does everything at once. Memory that a queue reserves lasts until the end of its `with` block."""

    where = "host"

    def __init__(self) -> None:
        self._held: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._held.clear()

    def require(self, what: str, nbytes: int) -> None:
        memory.require_host(what, nbytes)

    def allocate(self, nbytes: int) -> Memory:
        block = np.empty(nbytes + 16, np.uint8)
        return Memory(-(-block.ctypes.data // 16) * 16, block)

    def reserve(self, nbytes: int) -> int:
        """The address of scratch memory."""
        self._held.append(self.allocate(nbytes))
        return self._held[-1].address

    def constant(
        self, make: Callable[..., np.ndarray], arguments: tuple[Any, ...], fleeting: bool = False
    ) -> int:
        """The address of the table that `make(*arguments)` gives. A fleeting one is often used only once."""
        self._held.append(make(*arguments))
        return self._held[-1].ctypes.data

    def write(self, address: int, array: np.ndarray) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def read(self, address: int, array: np.ndarray) -> np.ndarray:
        """Fills the array, once all earlier work is done."""
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array

    def poison(self, address: int, nbytes: int) -> None:
        ctypes.memset(address, POISON, nbytes)

    def run_general(self, name: str, working: np.dtype, table: int, count: int) -> None:
        """One pass over the `count` `Arguments` in a table."""
        _host_kernel(name, working)(table, count, working.type(0))
