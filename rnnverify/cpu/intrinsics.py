"""What the emulators need that Numba's Python lacks."""

from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# Arrays in compiled functions: mypy cannot follow Numba's typing of them.
Array = Any
Record = Any

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Fused multiply-add is the only liberty taken: NaN, infinity and the order of operations stay.
routine = numba.njit(fastmath={"contract"}, **_OPTIONS)
inlined = numba.njit(fastmath={"contract"}, forceinline=True, **_OPTIONS)
# For functions that return records, which a compiled call cannot do.
expanded = numba.njit(inline="always")

# Called by symbol name, because a function pointer in the code would keep it out of the disk cache.
for _name in ("sgemm", "dgemm"):
    _address = get_cython_function_address("scipy.linalg.cython_blas", _name)
    llvmlite.binding.add_symbol(f"rnnverify_{_name}", _address)


@intrinsic
def gemm(typer: Any, a: Any, transpose_a: Any, b: Any, transpose_b: Any, c: Any, accumulate: Any) -> Any:
    """c = [c +] op(a) @ op(b) on row-major matrices whose rows may be strided."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        real, int32, byte = context.get_value_type(c.dtype), ir.IntType(32), ir.IntType(8)

        def by_reference(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)

        def count(value: Any) -> Any:
            return by_reference(builder.trunc(value, int32))

        def matrix(kind: Any, value: Any) -> tuple[Any, Any, list[Any]]:
            array = context.make_array(kind)(context, builder, value)
            rows, columns = cgutils.unpack_tuple(builder, array.shape)
            stride = builder.sdiv(builder.extract_value(array.strides, 0), array.itemsize)
            for least in (columns, stride.type(1)):  # BLAS insists, even where the stride is never used.
                stride = builder.select(builder.icmp_signed("<", stride, least), least, stride)
            return rows, columns, [builder.bitcast(array.data, cgutils.voidptr_t), count(stride)]

        def letter(transposed: Any) -> Any:
            return by_reference(builder.select(transposed, byte(ord("T")), byte(ord("N"))))

        a_rows, a_columns, left = matrix(a, values[0])
        right = matrix(b, values[2])[2]
        rows, columns, result = matrix(c, values[4])
        sizes = [count(columns), count(rows), count(builder.select(values[1], a_rows, a_columns))]
        beta = by_reference(builder.select(values[5], real(1), real(0)))
        # BLAS is column-major, so it computes the transpose: c' = op(b)' @ op(a)'.
        arguments = [letter(values[3]), letter(values[1]), *sizes, by_reference(real(1)), *right, *left]
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * 13),
            "rnnverify_dgemm" if c.dtype == types.float64 else "rnnverify_sgemm",
        )
        builder.call(function, [*arguments, beta, *result])

    if a.dtype != c.dtype or b.dtype != c.dtype:
        return None
    return types.void(a, types.boolean, b, types.boolean, c, types.boolean), generate


@intrinsic
def borrowed(typer: Any, arrays: Any) -> Any:
    """A tuple of arrays without their owners, so that slicing them costs no atomic reference counts.

    The caller of the compiled function must keep the arrays alive.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        views = []
        for kind, value in zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True):
            view = context.make_array(kind)(context, builder, value)
            view.meminfo = cgutils.get_null_value(view.meminfo.type)
            views.append(view._getvalue())
        return context.make_tuple(builder, arrays, views)

    return arrays(arrays), generate


@intrinsic
def to_bits(typer: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def from_bits(typer: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())
