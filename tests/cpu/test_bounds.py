"""Compiled code checks no indices. A read past an array crashes only when the next page is unmapped."""

import ctypes
import math
import mmap
import sys

import numba
import numpy as np
import pytest

from rnnverify.cpu.blas import gemm
from rnnverify.cpu.emulator import Emulator
from rnnverify.cuda.general import GeneralKernels
from rnnverify.cuda.runtime.queues import HostQueue
from rnnverify.engine import Engine
from rnnverify.engine.spaces import HostSpace
from tests.cuda import agreement


@numba.njit
def product(a, b, c):
    gemm(a, False, b, True, c, False)


@pytest.mark.parametrize(
    "shapes", [((2, 3), (4, 3), (5, 4)), ((2, 3), (4, 2), (2, 4)), ((1, 3), (4, 3), (1, 5))]
)
def test_a_product_of_shapes_that_do_not_agree_is_refused(shapes):
    with pytest.raises(ValueError, match="do not agree"):
        product(*map(np.ones, shapes))


class Fenced(HostSpace):
    """Every working array starts, or ends, at a page that cannot be touched."""

    def __init__(self, at_end):
        self._at_end = at_end

    def empty(self, shape, dtype):
        nbytes, page = math.prod(shape) * dtype.itemsize, mmap.PAGESIZE
        end = page + nbytes + -nbytes % page
        block = np.frombuffer(mmap.mmap(-1, end + page), np.uint8)
        for fence in (0, end):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(block.ctypes.data + fence), page, 0) == 0
        return np.ndarray(shape, dtype, block, end - nbytes if self._at_end else page)

    def _fenced(self, array):
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy

    def rows_in(self, array, batch):
        return self._fenced(super().rows_in(array, batch))

    def states_in(self, array, batch):
        return self._fenced(super().states_in(array, batch))

    def vector_in(self, array):
        return self._fenced(super().vector_in(array))


def run_between_fences(count):
    for seed in range(count):
        space = Fenced(at_end=seed % 4 > 0)
        for kernels in (Emulator(), GeneralKernels(HostQueue, "host")):
            engine = Engine("fenced", lambda _, space=space: space, lambda _, kernels=kernels: kernels)
            agreement.check(engine, agreement.random_item(seed))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_neither_engine_reads_or_writes_outside_its_arrays():
    agreement.run_python("-c", "from tests.cpu.test_bounds import *; run_between_fences(400)")
