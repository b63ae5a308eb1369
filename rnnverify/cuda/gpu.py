"""A GPU: its memory, its compiled kernels, and queues on its streams.

Kernels are launched through the driver, which takes a few microseconds where Numba's dispatcher takes tens.
"""

import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

import numpy as np

from rnnverify.cuda import blas, driver
from rnnverify.cuda.devices import DeviceQueue, Launch, Properties
from rnnverify.cuda.driver import api, checked
from rnnverify.cuda.kernels.phases import Matrix, Sizes
from rnnverify.cuda.queues import POISON, Memory
from rnnverify.support import memory

# Freed memory that the pool keeps, since mapping it again is slow.
_POOL_KEEPS = 512 * 2**20
_TABLES_KEPT = 256
# Asking for the free memory is slow, so it is done only for more than this share of the whole.
_UNCHECKED_SHARE = 1 / 32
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


class _Block:
    """Device memory that is freed with this object."""

    def __init__(self, gpu: "Gpu", address: int, free: Callable[..., Any], *arguments: Any) -> None:
        self.address = address
        weakref.finalize(self, gpu.release, free, address, *arguments).atexit = False


class Gpu:
    where = ""

    def __init__(self, index: int) -> None:
        self.index, handle = index, checked(api.cuDeviceGet(index))
        self.name = checked(api.cuDeviceGetName(256, handle)).split(b"\0")[0].decode().strip()
        self.properties = Properties(
            multiprocessors=driver.attribute(handle, "MULTIPROCESSOR_COUNT"),
            shared_bytes=driver.attribute(handle, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            float64_slowdown=driver.attribute(handle, "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO"),
            registers=driver.attribute(handle, "MAX_REGISTERS_PER_BLOCK"),
            clusters=(),
            warp=driver.attribute(handle, "WARP_SIZE"),
            threads=256,
        )
        self.blas_handles = blas.Handles()
        self._total_bytes = checked(api.cuDeviceTotalMem(handle))
        self._context = checked(api.cuDevicePrimaryCtxRetain(handle))
        self._functions: dict[Any, Any] = {}
        self._tables: OrderedDict[Any, _Block] = OrderedDict()
        self._seen_once: deque[Any] = deque(maxlen=16)
        with self:
            self._pool = self._new_pool()
            if driver.attribute(handle, "CLUSTER_LAUNCH"):
                self.properties = self.properties._replace(clusters=self._count_clusters())

    def __enter__(self) -> None:
        driver.start()
        checked(api.cuCtxPushCurrent(self._context))

    def __exit__(self, *error: object) -> None:
        api.cuCtxPopCurrent()

    def _new_pool(self) -> Any:
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.index
        pool = checked(api.cuMemPoolCreate(properties))
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(api.cuMemPoolSetAttribute(pool, threshold, api.cuuint64_t(_POOL_KEEPS)))
        return pool

    def _count_clusters(self) -> tuple[int, ...]:
        """Asks about blocks that take a whole multiprocessor's shared memory, so that each has its own."""
        function = self._load(_EMPTY_KERNEL, "empty")
        shapes = (Launch(size, 32, self.properties.shared_bytes, cluster=size) for size in _CLUSTER_SIZES)
        return tuple(
            checked(api.cuOccupancyMaxActiveClusters(function, _configuration(shape, 0))) for shape in shapes
        )

    def _available(self) -> int:
        names = api.CUmemPool_attribute
        reserved, used = (
            int(checked(api.cuMemPoolGetAttribute(self._pool, name)))
            for name in (names.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, names.CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        )
        with self:
            return checked(api.cuMemGetInfo())[0] + reserved - used

    def require(self, what: str, nbytes: int, cached_bytes: Callable[[], int]) -> None:
        if nbytes > self._total_bytes * _UNCHECKED_SHARE:
            memory.require(what, nbytes, self._available() + cached_bytes(), "GPU")

    def allocate(self, nbytes: int, stream: int) -> Memory:
        with self:
            result = api.cuMemAllocFromPoolAsync(max(nbytes, 1), self._pool, stream)
        if result[0] == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            memory.require("an array", nbytes, self._available(), "GPU")
        block = _Block(self, int(checked(result)), api.cuMemFreeAsync, stream)
        return Memory(block.address, block)

    def release(self, free: Callable[..., Any], *arguments: Any) -> None:
        if not driver.is_forked:
            with self:
                free(*arguments)

    def known_table(self, key: Any) -> _Block | None:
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

    def keep_table(self, key: Any, table: np.ndarray, stream: int) -> _Block:
        """Any stream may read it afterwards, so both the copy and the freeing wait for the device."""
        block = _Block(self, int(checked(api.cuMemAlloc(table.nbytes))), api.cuMemFree)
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
                    from rnnverify.cuda.binaries import compile_kernel

                    self._functions[kernel.function] = self._load(*compile_kernel(kernel, self.index))
        return self._functions[kernel.function]

    def _load(self, binary: bytes, entry: str) -> Any:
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
        blas.multiply(self._blas, working.itemsize, out, left, right, sizes, adds)


def device_count() -> int:
    driver.start()
    return checked(api.cuDeviceGetCount())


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
