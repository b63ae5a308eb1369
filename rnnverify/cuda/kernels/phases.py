"""A pass is a sequence of phases: matrix products, and functions applied to each of many elements.

Given a `Context`, the threads of one block share each phase and meet at a barrier: that is the general
kernel. The tuned path runs the same pass as Python on the host, with a context that replaces each phase by
a cuBLAS call or a kernel.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from rnnverify.cuda.kernels.primitives import Pointer, Real, Record, barrier, compiles, device, pointer, split

_INTEGER = np.int64(0)
ELEMENTWISE: list[Any] = []


class Context(NamedTuple):
    args: Record  # With the fields of `Arguments`.
    zero: Real  # In the working type.
    thread: int
    threads: int


@device
def integers(address: int) -> Pointer:
    return pointer(address, _INTEGER)


@device
def values(context: Context, address: int) -> Pointer:
    return pointer(address, context.zero)


def replaceable(body: Any) -> Any:
    """A device function for which another kind of context can `register` a version of its own."""
    function = singledispatch(body)
    compiles(function)(body)
    return function


def elementwise(element: Callable[[Context, int, int, int], None]) -> Any:
    """Turns `element(context, index, layer, step)` into a phase that takes a count in place of the index."""
    device(element)

    def phase(context: Context, count: int, layer: int, step: int) -> None:
        index = context.thread
        while index < count:
            element(context, index, layer, step)
            index += context.threads
        barrier()

    phase.__module__, phase.__name__, phase.__qualname__ = element.__module__, *[element.__name__] * 2
    element.__qualname__ += "_element"
    ELEMENTWISE.append(replaceable(phase))
    return ELEMENTWISE[-1]


class Matrix(NamedTuple):
    """One matrix for each direction. Strides count elements."""

    address: int
    row_stride: int
    column_stride: int
    direction_stride: int


class Sizes(NamedTuple):
    """Of a product: (rows, depth) times (depth, columns), for each direction."""

    directions: int
    rows: int
    columns: int
    depth: int


@device
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.address, matrix.column_stride, matrix.row_stride, matrix.direction_stride)


@device
def shifted(args: Record, matrix: Matrix, rows: int, columns: int) -> Matrix:
    """The part of a matrix from this row and column on."""
    address = matrix.address + (rows * matrix.row_stride + columns * matrix.column_stride) * args.itemsize
    return Matrix(address, matrix.row_stride, matrix.column_stride, matrix.direction_stride)


@device
def dot(context: Context, left: Matrix, right: Matrix, a: int, b: int, depth: int) -> Real:
    """Row `a` on by column `b` on. Four sums keep the processor's pipeline full, and the error small."""
    row, column = values(context, left.address), values(context, right.address)
    across, down = left.column_stride, right.row_stride
    first = second = third = fourth = context.zero
    while depth >= 4:
        first += row[a] * column[b]
        second += row[a + across] * column[b + down]
        third += row[a + 2 * across] * column[b + 2 * down]
        fourth += row[a + 3 * across] * column[b + 3 * down]
        a, b, depth = a + 4 * across, b + 4 * down, depth - 4
    while depth > 0:
        first += row[a] * column[b]
        a, b, depth = a + across, b + down, depth - 1
    return (first + second) + (third + fourth)


@replaceable
def multiply(context: Context, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool) -> None:
    """out = left @ right, or out += left @ right."""
    results = values(context, out.address)
    index = context.thread
    while index < sizes.directions * sizes.rows * sizes.columns:
        line, column = split(index, sizes.columns)
        direction, row = split(line, sizes.rows)
        a = direction * left.direction_stride + row * left.row_stride
        b = direction * right.direction_stride + column * right.column_stride
        product = dot(context, left, right, a, b, sizes.depth)
        place = direction * out.direction_stride + row * out.row_stride + column
        results[place] = results[place] + product if adds else product
        index += context.threads
    barrier()
