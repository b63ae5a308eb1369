"""A GPU's memory: from a pool where the device has pools, as most do, and otherwise from the driver."""

import weakref
from contextlib import AbstractContextManager
from typing import Any

from rnnverify.cuda.runtime import driver
from rnnverify.cuda.runtime.driver import api, checked
from rnnverify.support import memory

# Freed memory that the pool keeps, since mapping it again is slow.
_POOL_KEEPS = 512 * 2**20


class Block:
    """Device memory that is freed with this object. What `needs` holds outlives it."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.needs: Any = None


class Allocator:
    """Any stream may use its blocks. Freeing one waits for the whole device."""

    def __init__(self, context: AbstractContextManager[None]) -> None:
        self._context = context

    def available(self) -> int:
        with self._context:
            return checked(api.cuMemGetInfo())[0]

    def allocate(self, nbytes: int, stream: int) -> Block:
        with self._context:
            result = self._take(max(nbytes, 1), stream)
        if result[0] == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            memory.require("an array", nbytes, self.available(), "GPU")
        block = Block(int(checked(result)))
        weakref.finalize(block, self._release, block.address, stream).atexit = False
        return block

    def _release(self, address: int, stream: int) -> None:
        if not driver.is_forked:
            with self._context:
                self._free(address, stream)

    def _take(self, nbytes: int, stream: int) -> tuple[Any, ...]:
        return api.cuMemAlloc(nbytes)

    def _free(self, address: int, stream: int) -> None:
        api.cuCtxSynchronize()
        api.cuMemFree(address)


class Pool(Allocator):
    """Its blocks come and go in the order of their stream, with no waiting."""

    def __init__(self, context: AbstractContextManager[None], device_index: int) -> None:
        super().__init__(context)
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = device_index
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        with context:
            self._pool = checked(api.cuMemPoolCreate(properties))
            checked(api.cuMemPoolSetAttribute(self._pool, threshold, api.cuuint64_t(_POOL_KEEPS)))

    def available(self) -> int:
        names = api.CUmemPool_attribute
        reserved, used = (
            int(checked(api.cuMemPoolGetAttribute(self._pool, name)))
            for name in (names.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, names.CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        )
        return super().available() + reserved - used

    def _take(self, nbytes: int, stream: int) -> tuple[Any, ...]:
        return api.cuMemAllocFromPoolAsync(nbytes, self._pool, stream)

    def _free(self, address: int, stream: int) -> None:
        api.cuMemFreeAsync(address, stream)
