"""Matrix products through cuBLAS, in the full precision of their type."""

import numpy as np
from nvmath.bindings import cublas

from rnnverify.cuda.kernels.phases import Matrix, Sizes

# Room for cuBLAS to split a deep product. Its own would be allocated in the middle of a graph's capture.
WORKSPACE_BYTES = 32 * 2**20
# Only single products are split along their depth, so deep ones go a direction at a time.
_DEEP = 512
_SINGLES, _DOUBLES = np.array([0, 1], np.float32), np.array([0, 1], np.float64)
# For each working type: the product, its batched form, and the address of a 0 that a 1 follows.
_ROUTINES = {
    _SINGLES.dtype: (cublas.sgemm_64, cublas.sgemm_strided_batched_64, _SINGLES.ctypes.data),
    _DOUBLES.dtype: (cublas.dgemm_64, cublas.dgemm_strided_batched_64, _DOUBLES.ctypes.data),
}


class Handles:
    """One device's handles. A pass borrows one, so threads never share it."""

    def __init__(self) -> None:
        self._idle: list[int] = []

    def borrow(self, stream: int, workspace: int) -> int:
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = cublas.create()
        cublas.set_stream(handle, stream)
        cublas.set_workspace(handle, workspace, WORKSPACE_BYTES)
        return handle

    def give_back(self, handle: int) -> None:
        self._idle.append(handle)


def _operand(matrix: Matrix, columns: int) -> tuple[int, int]:
    """Whether cuBLAS must transpose it, and its leading dimension."""
    if matrix.column_stride == 1 and matrix.row_stride >= columns:
        return 0, matrix.row_stride
    return 1, matrix.column_stride


def multiply(
    handle: int, working: np.dtype, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool
) -> None:
    """cuBLAS is column-major, so it computes the transpose: the operands swap places."""
    (single, batched, zero), itemsize = _ROUTINES[working], working.itemsize
    one = zero + itemsize
    directions, rows, columns, depth = sizes
    (turn_left, left_stride), (turn_right, right_stride) = _operand(left, depth), _operand(right, columns)
    start, kept = (handle, turn_right, turn_left, columns, rows, depth, one), one if adds else zero
    if directions > 1 and depth <= _DEEP:
        batched(
            *start,
            *(right.address, right_stride, right.direction_stride),
            *(left.address, left_stride, left.direction_stride),
            *(kept, out.address, out.row_stride, out.direction_stride),
            directions,
        )
        return
    for offset in range(0, directions * itemsize, itemsize):
        single(
            *start,
            *(right.address + offset * right.direction_stride, right_stride),
            *(left.address + offset * left.direction_stride, left_stride),
            *(kept, out.address + offset * out.direction_stride, out.row_stride),
        )
