"""A GPU: its memory, its compiled kernels, and queues on its streams.

Kernels are launched through the driver, which takes a few microseconds where Numba's dispatcher takes tens.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

import numpy as np

from rnnverify.cuda.kernels.phases import Matrix, Sizes
from rnnverify.cuda.runtime import blas, driver
from rnnverify.cuda.runtime.devices import DeviceQueue, Launch, Properties
from rnnverify.cuda.runtime.driver import api, checked
from rnnverify.cuda.runtime.memory import Allocator, Block, Pool
from rnnverify.cuda.runtime.queues import POISON, Memory
from rnnverify.support import memory

_TABLES_KEPT = 256
# Asking for the free memory is slow, so it is done only for more than this share of the whole.
_UNCHECKED_SHARE = 1 / 32
# The first with loads and stores of a stated scope, and with threads of a warp that can wait for each other.
_MAILBOX_CAPABILITY = (7, 0)
_CLUSTER_SIZES = range(2, 9)
_EMPTY_KERNEL = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\0"
_DEVICES: dict[int, "Gpu"] = {}
_LOCK = threading.RLock()


@lru_cache(maxsize=256)
def _configuration(shape: Launch, stream: int) -> Any:
    cluster = api.CUlaunchAttribute()
    cluster.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z = shape.cluster, 1, 1
    config = api.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = shape.blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = shape.threads, 1, 1
    config.sharedMemBytes, config.hStream = shape.shared_bytes, api.CUstream(stream)
    config.attrs, config.numAttrs = [cluster], 1
    return config


class Gpu:
    where = ""

    def __init__(self, index: int) -> None:
        self.index, handle = index, checked(api.cuDeviceGet(index))
        self.name = checked(api.cuDeviceGetName(256, handle)).split(b"\0")[0].decode().strip()
        self._capability = (
            driver.attribute(handle, "COMPUTE_CAPABILITY_MAJOR"),
            driver.attribute(handle, "COMPUTE_CAPABILITY_MINOR"),
        )
        launches_together = bool(driver.attribute(handle, "COOPERATIVE_LAUNCH"))
        self.properties = Properties(
            multiprocessors=driver.attribute(handle, "MULTIPROCESSOR_COUNT"),
            shared_bytes=driver.attribute(handle, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            float64_slowdown=driver.attribute(handle, "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO"),
            registers=driver.attribute(handle, "MAX_REGISTERS_PER_BLOCK"),
            clusters=(),
            has_mailbox=launches_together and self._capability >= _MAILBOX_CAPABILITY,
            warp=driver.attribute(handle, "WARP_SIZE"),
            threads=256,
        )
        self.blas_handles = blas.Handles()
        self._total_bytes = checked(api.cuDeviceTotalMem(handle))
        self._context = checked(api.cuDevicePrimaryCtxRetain(handle))
        self._functions: dict[Any, Any] = {}
        self._tables: OrderedDict[Any, Block] = OrderedDict()
        self._seen_once: deque[Any] = deque(maxlen=16)
        self._table_allocator = Allocator(self)
        has_pools = driver.attribute(handle, "MEMORY_POOLS_SUPPORTED")
        self._allocator = Pool(self, index) if has_pools else Allocator(self)
        if driver.attribute(handle, "CLUSTER_LAUNCH"):
            with self:
                self.properties = self.properties._replace(clusters=self._count_clusters())

    def __enter__(self) -> None:
        driver.start()
        checked(api.cuCtxPushCurrent(self._context))

    def __exit__(self, *error: object) -> None:
        api.cuCtxPopCurrent()

    def _count_clusters(self) -> tuple[int, ...]:
        """Asks about blocks that take a whole multiprocessor's shared memory, so that each has its own."""
        function = self._load("empty", _EMPTY_KERNEL)
        shapes = (Launch(size, 32, self.properties.shared_bytes, cluster=size) for size in _CLUSTER_SIZES)
        return tuple(
            checked(api.cuOccupancyMaxActiveClusters(function, _configuration(shape, 0))) for shape in shapes
        )

    def require(self, what: str, nbytes: int, cached_bytes: Callable[[], int]) -> None:
        if nbytes > self._total_bytes * _UNCHECKED_SHARE:
            memory.require(what, nbytes, self._allocator.available() + cached_bytes(), "GPU")

    def allocate(self, nbytes: int, stream: int) -> Memory:
        block = self._allocator.allocate(nbytes, stream)
        return Memory(block.address, block)

    def wait_for(self, stream: int) -> None:
        with self:
            checked(api.cuStreamSynchronize(stream))

    def known_table(self, key: Any) -> Block | None:
        with _LOCK:
            block = self._tables.get(key)
            if block is not None:
                self._tables.move_to_end(key)
            return block

    def recurs(self, key: Any) -> bool:
        """Whether this table was asked for lately. Keeping one costs far more than uploading it."""
        with _LOCK:
            was_seen = key in self._seen_once
            self._seen_once.append(key)
        return was_seen

    def keep_table(self, key: Any, table: np.ndarray, stream: int) -> Block:
        """Any stream may read it afterwards, so both the copy and the freeing wait for the device."""
        block = self._table_allocator.allocate(table.nbytes, stream)
        checked(api.cuMemcpyHtoDAsync(block.address, table.ctypes.data, table.nbytes, stream))
        checked(api.cuStreamSynchronize(stream))
        with _LOCK:
            self._tables[key] = block
            if len(self._tables) > _TABLES_KEPT:
                self._tables.popitem(last=False)
        return block

    def function(self, kernel: Any) -> Any:
        if kernel.function not in self._functions:
            with _LOCK:
                if kernel.function not in self._functions:
                    from rnnverify.cuda.runtime.compiler import compile_kernel

                    entry, binary = compile_kernel(kernel, self.index, self._capability)
                    self._functions[kernel.function] = self._load(entry, binary)
        return self._functions[kernel.function]

    def _load(self, entry: str, binary: bytes) -> Any:
        function = checked(api.cuModuleGetFunction(checked(api.cuModuleLoadData(binary)), entry.encode()))
        limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(api.cuFuncSetAttribute(function, limit, self.properties.shared_bytes))
        return function

    def queue(self, library: Any) -> "GpuQueue":
        return GpuQueue(library)


# A captured graph reads these whenever it is replayed, and gives no sign when it is gone.
_CAPTURED: dict[int, Any] = {}


class GpuQueue(DeviceQueue):
    def __init__(self, library: Any) -> None:
        super().__init__(library)
        self._stream = api.CUstream(library.stream())
        self._blas: int | None = None

    def __enter__(self) -> Self:
        self._device.__enter__()
        self._is_capturing = (
            api.cuStreamIsCapturing(self._stream)[1]
            == api.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE
        )
        return self

    def __exit__(self, *error: object) -> None:
        if self._blas is not None:
            self._device.blas_handles.give_back(self._blas)
        super().__exit__(*error)
        self._device.__exit__(*error)

    def constant(
        self, make: Callable[..., np.ndarray], arguments: tuple[Any, ...], fleeting: bool = False
    ) -> int:
        block = self._device.known_table((make, arguments))
        if block is None:
            table = make(*arguments)
            if self._is_capturing or (fleeting and not self._device.recurs((make, arguments))):
                address = self.reserve(table.nbytes)
                self.write(address, table)
                return address
            block = self._device.keep_table((make, arguments), table, self._stream)
        if self._is_capturing:
            _CAPTURED[id(block)] = block
        self._held.append(block)
        return block.address

    def write(self, address: int, array: np.ndarray) -> None:
        if self._is_capturing:
            _CAPTURED[id(array)] = array
        if array.nbytes:
            checked(api.cuMemcpyHtoDAsync(address, array.ctypes.data, array.nbytes, self._stream))

    def read(self, address: int, array: np.ndarray) -> np.ndarray:
        if array.nbytes:
            checked(api.cuMemcpyDtoHAsync(array.ctypes.data, address, array.nbytes, self._stream))
        checked(api.cuStreamSynchronize(self._stream))
        return array

    def poison(self, address: int, nbytes: int) -> None:
        if nbytes:
            checked(api.cuMemsetD8Async(address, POISON, nbytes, self._stream))

    def launch(self, shape: Launch, kernel: Any, *arguments: Any) -> None:
        function = self._device.function(kernel)
        parameters = driver.PARAMETERS.load(*arguments)
        if shape.cluster > 1:
            checked(api.cuLaunchKernelEx(_configuration(shape, int(self._stream)), function, parameters, 0))
            return
        sizes = (shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes)
        call = (function, *sizes, self._stream, parameters)
        checked(api.cuLaunchCooperativeKernel(*call) if shape.together else api.cuLaunchKernel(*call, 0))

    def multiply(
        self, working: np.dtype, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool
    ) -> None:
        if self._blas is None:
            self._blas = self._device.blas_handles.borrow(
                int(self._stream), self.reserve(blas.WORKSPACE_BYTES)
            )
        blas.multiply(self._blas, working, out, left, right, sizes, adds)


def device_count() -> int:
    driver.start()
    return checked(api.cuDeviceGetCount())


def index_holding(address: int) -> int:
    driver.start()
    ordinal = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(checked(api.cuPointerGetAttribute(ordinal, address)))


def get_device(index: int | None) -> Gpu:
    driver.start()
    if index is None:
        status, current = api.cuCtxGetDevice()
        index = 0 if status else int(current)
    if index not in _DEVICES:
        with _LOCK:
            if index not in _DEVICES:
                _DEVICES[index] = Gpu(index)
    return _DEVICES[index]
