"""Numba's simulator as a device: small enough that tiny cases need several blocks and tiles."""

import threading
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from rnnverify.cuda.kernels.entries import Kernel
from rnnverify.cuda.kernels.gpu_primitives import cuda
from rnnverify.cuda.kernels.phases import Matrix, Sizes
from rnnverify.cuda.kernels.primitives import host_view
from rnnverify.cuda.runtime.devices import DeviceQueue, Launch, Properties
from rnnverify.cuda.runtime.queues import POISON, HostQueue, Memory
from rnnverify.support import memory

# The simulator keeps the running kernel in a global.
_ONE_LAUNCH = threading.Lock()


def _as_array(matrix: Matrix, working: np.dtype, shape: tuple[int, int, int]) -> np.ndarray:
    strides = [
        working.itemsize * size for size in (matrix.direction_stride, matrix.row_stride, matrix.column_stride)
    ]
    return np.lib.stride_tricks.as_strided(host_view(matrix.address, working), shape, strides)


class _Signal:
    """A phase ends when it has been announced and all the announced bytes have come."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._phase = self._missing = self._announcements = 0

    def count(self, nbytes: int, announcements: int) -> None:
        with self._changed:
            self._missing += nbytes
            self._announcements += announcements
            if self._announcements == 1 and self._missing == 0:
                self._phase, self._announcements = 1 - self._phase, 0
                self._changed.notify_all()

    def wait(self, phase: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._phase != phase)


def _new_cluster(shape: Launch) -> list[Any]:
    cluster: list[Any] = []
    cluster_barrier = threading.Barrier(shape.cluster * shape.threads)
    for _ in range(shape.cluster):
        block = SimpleNamespace(
            cluster=cluster, cluster_barrier=cluster_barrier, signals=(_Signal(), _Signal())
        )
        block.barrier, block.shared = (
            threading.Barrier(shape.threads),
            np.full(shape.shared_bytes, POISON, np.uint8),
        )
        cluster.append(block)
    return cluster


class SimulatorQueue(DeviceQueue):
    def launch(self, shape: Launch, kernel: Kernel, *arguments: Any) -> None:
        """The simulator runs blocks one after another, so blocks that wait for each other share one."""
        blocks = [block for _ in range(shape.blocks // shape.cluster) for block in _new_cluster(shape)]
        side_by_side = shape.blocks if shape.together else shape.cluster

        def run_thread() -> None:
            thread: Any = threading.current_thread()
            block = thread.blockIdx.x * side_by_side + thread.threadIdx.y
            thread.block, thread.position = (
                blocks[block],
                (thread.threadIdx.x, shape.threads, block, shape.blocks),
            )
            with np.errstate(all="ignore"):
                kernel.function(*arguments)

        with _ONE_LAUNCH:
            cuda.jit(run_thread)[shape.blocks // side_by_side, (shape.threads, side_by_side)]()

    def multiply(
        self, working: np.dtype, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool
    ) -> None:
        directions, rows, columns, depth = sizes
        product = _as_array(left, working, (directions, rows, depth)) @ _as_array(
            right, working, (directions, depth, columns)
        )
        results = _as_array(out, working, (directions, rows, columns))
        results[...] = results + product if adds else product


class Simulator:
    index, name, where = 0, "Numba's CUDA simulator", "simulator"
    properties = Properties(
        multiprocessors=4,
        shared_bytes=2048,
        float64_slowdown=2,
        registers=2**16,
        clusters=(2, 1, 1),
        has_mailbox=True,
        warp=1,
        threads=3,
    )

    def allocate(self, nbytes: int, stream: int) -> Memory:
        with HostQueue() as host:
            block = host.allocate(nbytes)
            host.poison(block.address, nbytes)
        return block

    def require(self, what: str, nbytes: int, cached_bytes: Callable[[], int]) -> None:
        memory.require_host(what, nbytes)

    def wait_for(self, stream: int) -> None:
        pass

    def queue(self, library: Any) -> SimulatorQueue:
        return SimulatorQueue(library)


def device_count() -> int:
    return 1


def index_holding(address: int) -> int:
    return 0


@cache
def get_device(index: int | None) -> Simulator:
    return Simulator()
